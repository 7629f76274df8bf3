// rawpmc.hpp: a scope guard with energy, and named regions on several threads.
//
// g++ -O2 -pthread scopes.cpp $(pkg-config --cflags --libs rawpmc) && ./a.out [COUNT]

#include <algorithm>
#include <iostream>
#include <random>
#include <thread>
#include <vector>

#include <rawpmc.hpp>

static std::vector<unsigned> random_integers(size_t count) {
    std::vector<unsigned> data(count);
    std::generate(data.begin(), data.end(), std::mt19937());
    return data;
}

static void sort_once(size_t count) {
    rawpmc::Metrics metrics(rawpmc::Options().energy());
    std::vector<unsigned> data = random_integers(count);
    {
        rawpmc::Scope scope(metrics);
        std::sort(data.begin(), data.end());
    }
    std::cout << metrics << "\nJoules of the package: " << metrics.joules("package") << "\n\n";
}

static void sort_in_batches(size_t count) {
    for (int batch = 0; batch < 10; batch++) {
        RAWPMC_REGION("batch");
        std::vector<unsigned> data = random_integers(count / 100);
        RAWPMC_REGION("sort");
        std::sort(data.begin(), data.end());
    }
}

int main(int argc, char **argv) try {
    const size_t count = argc > 1 ? std::stoul(argv[1]) : 10000000;
    sort_once(count);

    std::thread first(sort_in_batches, count), second(sort_in_batches, count);
    first.join();
    second.join();
    std::cout << rawpmc::regions_report();
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
