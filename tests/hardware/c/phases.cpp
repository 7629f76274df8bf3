// Three OpenMP threads that execute 0.8, 1.6 and 2.4 million instructions, times the MPI rank plus 1.
#include <omp.h>
#include <rawpmc.hpp>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static long rank = 0;

static void spin() {
    long rounds = 400000L * (omp_get_thread_num() + 1) * (rank + 1);
    __asm__ __volatile__("1: dec %0\n jnz 1b" : "+r"(rounds));
}

static void unmarked_team() {
#pragma omp parallel num_threads(3)
    spin();
}

static void phases() {
    {
        RAWPMC_PROCESS_REGION("new threads");
        unmarked_team();
    }
    {
        RAWPMC_PROCESS_REGION("pool");
        unmarked_team();
    }
    {
        RAWPMC_PROCESS_REGION("solve");
#pragma omp parallel num_threads(3)
        {
            RAWPMC_REGION("work");
            spin();
        }
    }
    RAWPMC_REGION("main only");
    unmarked_team();
}

#ifdef WITH_MPI
int main(int argc, char **argv) {
    int provided, own;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    rank = own;
    phases();
    return MPI_Finalize();
}
#else
int main() { phases(); }
#endif
