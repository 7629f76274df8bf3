// A program that is marked up for LIKWID, and knows nothing of rawpmc.
//
//     gcc -O2 -fopenmp -DLIKWID_PERFMON likwid.c $(pkg-config --cflags --libs rawpmc)
//     rawpmc run -- ./a.out

#include <likwid-marker.h>
#include <stdio.h>

enum { LENGTH = 100000, ROUNDS = 10 };
static double a[LENGTH], b[LENGTH];

int main(void) {
    LIKWID_MARKER_INIT;
#pragma omp parallel
    for (int round = 0; round < ROUNDS; round++) {
        LIKWID_MARKER_START("update");
#pragma omp for
        for (int i = 0; i < LENGTH; i++)
            a[i] += 0.5 * b[i] + 1;
        LIKWID_MARKER_STOP("update");
    }
    LIKWID_MARKER_CLOSE;
    printf("%g\n", a[LENGTH / 2]);
}
