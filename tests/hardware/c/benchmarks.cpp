// What benchmark.h and benchmark.hpp count for a thousand instructions.

#include <iomanip>
#include <iostream>

#include <rawpmc/benchmark.hpp>

#include "nops.h"

static void nops(void *context) {
    (void)context;
    THOUSAND_NOPS();
}

int main() {
    const rawpmc::Options instructions = rawpmc::Options().events("instructions");
    const rawpmc_options options = instructions.c_options();
    rawpmc_benchmark *function = nullptr;
    double count = 0;
    if (rawpmc_benchmark_run(&function, &options, nops, nullptr, 0) != RAWPMC_OK ||
        rawpmc_benchmark_get(function, "instructions", &count) != RAWPMC_OK) {
        std::cerr << rawpmc_error_message() << '\n';
        return 1;
    }
    rawpmc_benchmark_free(function);

    const char *twelve = "r0124,r0224,r0324,r0424,r0524,r0624,r0724,r0824,r0924,r0a24,r0b24,r0c24";
    const rawpmc::Benchmark lambda([] { THOUSAND_NOPS(); }, rawpmc::Options(instructions).events(twelve),
                                   100);
    std::cout << std::setprecision(15) << "{\"function\": " << count
              << ", \"lambda\": " << lambda.get("instructions")
              << ", \"element\": " << lambda.per_element("instructions")
              << ", \"twelfth\": " << lambda.get("r0c24") << "}\n";
}
