// Prints, as JSON, what PerfEvent.hpp counts. `perfevent_exact loop` has the default events around 20,000,001
// instructions; `TYPE CONFIG` registers that event; `system COMMAND` measures a command.

#include <cmath>
#include <cstdlib>

#include "PerfEvent.hpp"

static void print(const char *name, double count, const char *end) {
    std::cout << '"' << name << "\": " << (std::isnan(count) ? "null" : std::to_string(count)) << end;
}

int main(int, char **arguments) {
    const std::string mode = arguments[1];
    PerfEvent e;
    if (mode != "loop" && mode != "system")
        e.registerCounter("own", std::stoul(mode), std::stoul(arguments[2], nullptr, 0));
    e.startCounters();
    if (mode == "system" && std::system(arguments[2]) != 0)
        return 1;
    asm volatile("mov $10000000, %%rcx; 2: dec %%rcx; jnz 2b" ::: "rcx", "cc");
    e.stopCounters();
    std::cout << '{';
    for (const std::string &name : e.names)
        print(name.c_str(), e.getCounter(name), &name == &e.names.back() ? "}\n" : ", ");
}
