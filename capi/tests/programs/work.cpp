// Work that is declared from C++, and the one way in which that can fail.

#include <rawpmc.hpp>

int main() {
    const rawpmc::Region region("sum");
    rawpmc::work("elements", 40);
    rawpmc::work("elements", 2);
    return rawpmc_work(nullptr, 1) == RAWPMC_OK;
}
