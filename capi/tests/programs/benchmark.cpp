// benchmark.hpp: results, exceptions, and rows that are moved or cut short.

#include <rawpmc/benchmark.hpp>

#include "check.h"
#include "fresh_page.h"

int main() {
    const rawpmc::Benchmark touching(touch_fresh_page, rawpmc::Options().events("page-faults"), 4);
    CHECK(touching.get("page-faults").value() == 1 && touching.per_element("page-faults").value() == 0.25);
    CHECK(!touching.get("cycles"));

    int calls = 0;
    try {
        rawpmc::Benchmark([&] { return ++calls < 100 ? std::string("kept") : throw calls; });
        CHECK(false);
    } catch (int thrown) {
        CHECK(thrown == 100 && calls == 100);
    }

    rawpmc::Rows rows;
    try {
        const auto row = rows.row(1, {{"name", "cut short"}});
        throw 0;
    } catch (int) {
    }
    auto row = rows.row(1, {{"name", std::string("moved")}, {"share", 0.5}});
    auto moved = std::move(row);
    moved.set_scale(42);
}
