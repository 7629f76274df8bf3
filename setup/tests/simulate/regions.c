// Regions of known length, as C or as C++. The argument is the number of calls of `hot`, and a second one
// asks for a signal.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <rawpmc.hpp>
#define IN_REGION(name, work) { const rawpmc::Region region(name); work; }
#else
#include <rawpmc.h>
#define IN_REGION(name, work) { rawpmc_region_start(name); work; rawpmc_region_stop(name); }
#endif

// 2,001 instructions, of which 1,000 are branches.
#define SPIN() __asm__ __volatile__("mov $1000, %%ecx\n1: dec %%ecx\njnz 1b" : : : "ecx", "cc")

static void *work(void *unused) {
    for (int round = 0; round < 5; round++)
        IN_REGION("outer", SPIN(); IN_REGION("inner", SPIN()); IN_REGION("inner", SPIN()));
    return unused;
}

static void handle(int number) {
    for (int round = 0; round < number * 10; round++)
        SPIN();
}

int main(int count, char **words) {
    pthread_t threads[2];
    for (int at = 0; at < 2; at++)
        pthread_create(&threads[at], NULL, work, NULL);
    work(NULL);
    for (int at = 0; at < 2; at++)
        pthread_join(threads[at], NULL);
    for (long calls = count > 1 ? atol(words[1]) : 0; calls > 0; calls--)
        IN_REGION("hot", __asm__ __volatile__("nop\nnop\nnop"));
    if (count > 2 && signal(SIGUSR1, handle) != SIG_ERR)
        IN_REGION("interrupted", raise(SIGUSR1));
    return 0;
}
