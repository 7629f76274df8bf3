// attach CGROUP: runs 20 million instructions on CPU 1, and prints what each target has counted of them.

#include <iostream>
#include <unistd.h>

#include <rawpmc.hpp>

static void count(rawpmc::Options options) {
    rawpmc::Metrics metrics(options.events("instructions"));
    metrics.start();
    long rounds = 10000000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
    metrics.end();
    std::cout << metrics.get("instructions") << '\n';
}

int main(int, char **arguments) {
    count(rawpmc::Options().process(getpid()));
    count(rawpmc::Options().thread(gettid()));
    count(rawpmc::Options().all_cpus());
    count(rawpmc::Options().cpus("1"));
    count(rawpmc::Options().cgroup(arguments[1]));
    count(rawpmc::Options().cpus("2-3"));
    count(rawpmc::Options().process(getppid()));
}
