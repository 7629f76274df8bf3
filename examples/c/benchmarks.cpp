// benchmark.hpp: the counts of one call, and a row for each size of a problem.
//
// c++ -O2 benchmarks.cpp $(pkg-config --cflags --libs rawpmc) && ./a.out

#include <algorithm>
#include <iostream>
#include <numeric>

#include <rawpmc/benchmark.hpp>

int main() {
    std::vector<int> numbers(1000, 1);
    const auto sum = [&] { return std::accumulate(numbers.begin(), numbers.end(), 0); };
    std::cout << rawpmc::Benchmark(sum, rawpmc::Options(), numbers.size()) << std::endl;

    rawpmc::Rows rows;
    for (const size_t size : {10000U, 100000U}) {
        std::vector<int> descending(size);
        std::iota(descending.rbegin(), descending.rend(), 0);
        const auto row = rows.row(size, {{"name", "sort"}, {"size", size}});
        std::sort(descending.begin(), descending.end());
    }
}
