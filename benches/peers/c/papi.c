/* PAPI reads through rdpmc by default, and is fastest with the counters left running. */
#include "harness.h"

#include <papi.h>

static void low_level(char *events, long regions) {
    int set = PAPI_NULL;
    require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && PAPI_create_eventset(&set) == PAPI_OK,
            "PAPI does not start");
    for (char *event = strtok(events, ","); event; event = strtok(NULL, ","))
        require(PAPI_add_named_event(set, event) == PAPI_OK, "PAPI lacks an event");
    require(PAPI_start(set) == PAPI_OK, "PAPI does not count");

    long long start[6], end[6];
    TIME(regions, PAPI_read(set, start), PAPI_read(set, end));
    uint64_t counts[EMPTY_REGIONS];
    for (int i = 0; i < EMPTY_REGIONS; i++) {
        PAPI_read(set, start);
        PAPI_read(set, end);
        counts[i] = (uint64_t)(end[0] - start[0]);
    }
    report_empty(counts);
}

/* It hands its counts to a file only, from which benches/compare does not read them. */
static void high_level(const char *events, long regions) {
    setenv("PAPI_EVENTS", events, 1);
    require(PAPI_hl_region_begin("empty") == PAPI_OK && PAPI_hl_region_end("empty") == PAPI_OK, "PAPI does not count");
    TIME(regions, PAPI_hl_region_begin("empty"), PAPI_hl_region_end("empty"));
}

static void contend(const char *name, char *events, long regions) {
    char prefixed[256] = "";
    for (char *event = strtok(events, ","); event; event = strtok(NULL, ",")) {
        size_t used = strlen(prefixed);
        snprintf(prefixed + used, sizeof prefixed - used, "%sperf::%s", used ? "," : "", event);
    }
    if (strcmp(name, "read") == 0)
        low_level(prefixed, regions);
    else
        high_level(prefixed, regions);
}
