// Uses metrics.h and PerfEvent.hpp again and again, where there are no counters.

#include <cmath>
#include <thread>
#include <x86intrin.h>

#include "metrics.h"
#include <perfevent/perfevent.hpp>

#include "check.h"

static Metrics global;

static void measure() {
    getMetricsStart(global);
    for (int call = 0; call < 10; call++) {
        Metrics inner;
        getMetricsStart(inner);
        getMetricsEnd(inner);
    }
    getMetricsEnd(global);
}

int main() {
    measure();
    std::thread(measure).join();
    CHECK(global.timeElapsedns > 0 && _rdpmc(0) == RAWPMC_NO_COUNT && _rdpmc(1) == RAWPMC_NO_COUNT);
    void (*print)(Metrics &) = printMetrics;
    print(global);
    std::cout << "====\n";

    PerfEvent e;
    {
        PerfEventBlock block(1, {"scan"});
        block.e->stopCounters();
        block.e->stopTime = block.e->startTime + std::chrono::milliseconds(50);
        block.stopped = true;
        e = block.e;
    }
    CHECK(e.getCounter("cycles") == -1 && std::isnan(e.getIPC()));
    e.printReport(std::cout, 1);
}
