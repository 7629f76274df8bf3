// Prints each layout, with source of every generation. It is linked with made_up_library.cpp.

#include "metrics.h"
#include "perfevent/PerfEvent.hpp"

#include "check.h"

#define N 1000000
using namespace std;

static void stop_after_50_ms(PerfEvent &e) {
    e.stopCounters();
    e.stopTime = e.startTime + chrono::milliseconds(50);
}

static void print_blocks(PerfEvent &e) {
    BenchmarkParameters parameters("scan");
    parameters.setParam("threads", "replaced");
    parameters.setParam("load", 0.5);
    parameters.setParam("threads", 4);
    for (int row = 0; row < 2; row++) {
        auto block = PerfEventBlock(e, 1, parameters, row == 0 || rawpmc_compat::is_short);
        block.scale = N;
        stop_after_50_ms(block.e);
        block.stopped = true;
        CHECK(block.e.getCounter("instructions") == 3e8 && block.e->getCounter("instr") == 3e8);
    }
}

static void use_the_rest(PerfEvent e) {
    CHECK(e.getCounter("unknown") == -1 && !e.getEvent("unknown") && e.getDurationMicros() == 50000);
    CHECK(e.getEvent("cycles")->readCounter() == 1.5e8 && e.sumCounters("L1") == 2.5e6);
    e.registerCounter("bus", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES,
                      PerfEvent::USER | PerfEvent::KERNEL);
    e.registerCounter("kernel", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, true);
    stop_after_50_ms(e);
    CHECK(e.getCounter("kernel") == 1.5e6 && e.names.back() == "kernel" && e.events.back().pe.exclude_user);
    stringstream heading, data;
    e.setParam("key", string("value"));
    e.printParams(heading, data);
    PerfEvent::printCounter(heading, data, "bus", e.getCounter("bus"), false);
    CHECK(heading.str() == "  key, bus " && data.str() == "value, nan ");
}

static Metrics started() {
    Metrics m;
    getMetricsStart(m);
    return m;
}

int main() {
    PerfEvent e;
    e.startCounters();
    stop_after_50_ms(e);
    e.printReport(cout, N);
    cout << "====\n";
    print_blocks(e);
    cout << "====\n";
    e.printReportVertical(cout, N);
    cout << "====\n";
    use_the_rest(e);

    Metrics m;
    m = started();
    getMetricsEnd(m);
    CHECK(m.n == 3 && Metrics::pmu_ids[2] == 2 && event_names_map_copy[m.event_ids[2]] == "Never counted");
    CHECK(m.timeElapsedns == getTimeDiff(m.startTime, m.endTime) && m.metrics[2] == RAWPMC_NO_COUNT);
    m.timeElapsedns = 1250000;
    printMetrics(m);
}
