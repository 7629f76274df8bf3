// LIKWID's markers in each thread of each rank.

#include "spin.h"

#include <likwid-marker.h>
#include <mpi.h>

int main(void) {
    MPI_Init(NULL, NULL);
    LIKWID_MARKER_INIT;
#pragma omp parallel num_threads(2)
    {
        LIKWID_MARKER_THREADINIT;
        LIKWID_MARKER_START("team");
        SPIN();
        LIKWID_MARKER_STOP("team");
    }
    LIKWID_MARKER_CLOSE;
    MPI_Finalize();
}
