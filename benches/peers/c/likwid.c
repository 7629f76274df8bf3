/* likwid-perfctr chooses the events. Registering the region keeps its first call out of the figures. */
#include "harness.h"

#include <likwid.h>

static void contend(const char *name, char *events, long regions) {
    (void)events;
    likwid_markerInit();
    likwid_markerThreadInit();
    require(likwid_markerRegisterRegion(name) == 0, "LIKWID does not count");
    TIME(regions, likwid_markerStartRegion(name), likwid_markerStopRegion(name));

    double totals[8], seconds;
    int slots = 8, calls;
    likwid_markerGetRegion(name, &slots, totals, &seconds, &calls);
    require(slots > 0 && calls > 0, "LIKWID does not count");
    printf("empty %.0f\n", totals[0] / calls);
    likwid_markerClose();
}
