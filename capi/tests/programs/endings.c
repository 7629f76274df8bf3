// A program with regions that ends, or lives, in the way that its argument names.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <rawpmc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void calls(const char *name, int count) {
    while (count-- > 0) {
        rawpmc_region_start(name);
        CHECK(rawpmc_region_stop(name) == RAWPMC_OK);
    }
}

static void names(int count, int calls_of_each) {
    for (int number = 0; number < count; number++) {
        char name[32];
        snprintf(name, sizeof name, "name %d", number);
        calls(name, calls_of_each);
    }
}

static void in_handler(void) { calls("handler", 1); }
static void stop_whole(void) { CHECK(rawpmc_region_stop("whole") == RAWPMC_OK); }
static void in_key_destructor(void *name) { calls(name, 1); }

static int has_destructor;
__attribute__((destructor)) static void in_destructor(void) { calls("destructor", has_destructor); }

static void *worker(void *unused) {
    pthread_key_t key;
    calls("worker", 1);
    CHECK(pthread_key_create(&key, in_key_destructor) == 0 && pthread_setspecific(key, "key") == 0);
    return unused;
}

static pthread_barrier_t barrier;

static void *waiter(void *unused) {
    calls("work", 1);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *stuck(void *unused) {
    calls("work", 10);
    calls("whole", 1);
    rawpmc_region_start("work");
    rawpmc_region_start("never ended");
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void close_streams(void) {
    fclose(stdout);
    fclose(stderr);
}

static void many_threads(void) {
    static pthread_t threads[1000];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 512 << 10);
    pthread_barrier_init(&barrier, NULL, 1001);
    for (int i = 0; i < 1000; i++)
        CHECK(pthread_create(&threads[i], &small, waiter, NULL) == 0);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 900; i++)
        CHECK(open("/dev/null", O_RDONLY) >= 0);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 1000; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (!strcmp(way, "pthread_exit")) {
        atexit(in_handler);
        calls("main", 1);
        CHECK(pthread_create(&thread, NULL, worker, NULL) == 0);
        pthread_exit(NULL);
    } else if (!strcmp(way, "handlers")) {
        has_destructor = 1;
        atexit(in_handler);
        atexit(stop_whole);
        rawpmc_region_start("whole");
    } else if (!strcmp(way, "chdir")) {
        CHECK(chdir("elsewhere") == 0);
        calls("work", 1);
    } else if (!strcmp(way, "names")) {
        names(atoi(argv[2]), atoi(argv[3]));
        CHECK(malloc(8 << 20) != NULL);
    } else if (!strcmp(way, "peak")) {
        // The parent prints the most memory that the child had, in KiB, with its saving at exit.
        struct rusage usage;
        if (fork() == 0)
            names(atoi(argv[2]), 1);
        else if (wait3(NULL, 0, &usage) > 0)
            printf("%ld", usage.ru_maxrss);
    } else if (!strcmp(way, "all-memory")) {
        calls("work", 1);
        for (size_t size = 1 << 30; size >= 4096; size /= 2)
            while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
                continue;
        calls("late", 1);
    } else if (!strcmp(way, "all-descriptors")) {
        calls("work", 1);
        while (open("/dev/null", O_RDONLY) >= 0)
            continue;
    } else if (!strcmp(way, "threads")) {
        many_threads();
    } else if (!strcmp(way, "close-streams")) {
        atexit(close_streams);
        calls("work", 10);
    } else if (!strcmp(way, "exit-inside")) {
        calls("work", 10);
        calls("whole", 1);
        rawpmc_region_start("work");
        rawpmc_region_start("never ended");
        exit(0);
    } else if (!strcmp(way, "stuck") || !strcmp(way, "idle")) {
        pthread_barrier_init(&barrier, NULL, 2);
        CHECK(pthread_create(&thread, NULL, strcmp(way, "idle") ? stuck : waiter, NULL) == 0);
        pthread_barrier_wait(&barrier);
        calls("work", 1);
    } else if (!strcmp(way, "fork")) {
        pid_t child = fork();
        calls("work", 10);
        CHECK(child == 0 || wait(NULL) == child);
    } else {
        printf("%s", way);
        calls("work", 10);
    }
    return 0;
}
