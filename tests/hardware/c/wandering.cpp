// A Metrics of metrics.h is made before the thread is pinned, and some of its regions leave CPU 1. Then
// rawpmc.hpp gives a derived metric and the power.

#include <sched.h>
#include <unistd.h>

#include <metrics.h>
#include <rawpmc.hpp>

static Metrics early;

static void move_to(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

int main() {
    for (int last_cpu : {1, 0, 0, 1}) {
        move_to(1);
        getMetricsStart(early);
        move_to(last_cpu);
        getMetricsEnd(early);
        std::cout << (early.metrics[0] == RAWPMC_NO_COUNT ? "absent" : "counted") << '\n';
    }
    std::cout << (_rdpmc(Metrics::pmu_ids[0]) < RAWPMC_NO_COUNT ? "read" : "refused") << '\n';

    rawpmc::Metrics metrics(rawpmc::Options().group("ipc").energy());
    metrics.start();
    usleep(50000);
    metrics.end();
    std::cout << metrics.metric("ipc") << '\n'
              << metrics.joules("package").value() * 1e9 / metrics.get("time").value() << '\n';
}
