// metrics.h: sorts 10^7 random integers.
//
// g++ -O2 metrics_sort.cpp $(pkg-config --cflags --libs rawpmc)
// sudo setup/setup.sh -c 1 && taskset -c 1 ./a.out [COUNT]

#include <algorithm>
#include <vector>

#include "metrics.h"

int main(int argc, char **argv) {
    std::vector<int> data(argc > 1 ? strtoul(argv[1], nullptr, 10) : 10000000);
    std::generate(data.begin(), data.end(), rand);

    Metrics m;
    getMetricsStart(m);
    std::sort(data.begin(), data.end());
    getMetricsEnd(m);
    printMetrics(m);
}
