// `team THREADS`: each of that many threads, or else the main one, executes a million instructions in a
// region.
#include <pthread.h>
#include <rawpmc.h>
#include <stdlib.h>

static void *work(void *unused) {
    rawpmc_region_start("work");
    long rounds = 500000;
    __asm__ __volatile__("1: dec %0\njnz 1b" : "+r"(rounds));
    rawpmc_region_stop("work");
    return unused;
}

int main(int count, char **arguments) {
    enum { MOST_THREADS = 8 };
    pthread_t threads[MOST_THREADS];
    long wanted = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
    if (wanted > MOST_THREADS)
        return 1;
    if (wanted == 0)
        work(NULL);
    for (long i = 0; i < wanted; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (long i = 0; i < wanted; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
