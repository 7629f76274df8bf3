// Programs that get in the way of a process-wide region. The argument chooses one.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <rawpmc.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static atomic_int is_done;

static void spin(long millions) {
    long rounds = millions * 500000;
    __asm__ __volatile__("1: dec %0\n jnz 1b" : "+r"(rounds));
}

static void measure(const char *name) {
    rawpmc_process_region_start(name);
    spin(1);
    rawpmc_region_stop(name);
}

static pthread_t start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    return thread;
}

static void *work(void *unused) {
    spin(1);
    return unused;
}

static void *with_older_metrics(void *unused) {
    rawpmc_metrics *metrics;
    rawpmc_metrics_open(&metrics, &(rawpmc_options){.events = "instructions"});
    spin(50);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    rawpmc_region_start("work");
    spin(1);
    rawpmc_region_stop("work");
    return unused;
}

// A thread's first region shares an event with a handle that has counted for a long time.
static int older(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start(with_older_metrics);
    pthread_barrier_wait(&barrier);
    rawpmc_process_region_start("solve");
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    pthread_join(start(work), NULL);
    rawpmc_region_stop("solve");
    return 0;
}

static void *keep_opening(void *unused) {
    for (int round = 0; round < 20; round++) {
        rawpmc_metrics *metrics;
        if (rawpmc_metrics_open(&metrics, NULL) == RAWPMC_OK)
            rawpmc_metrics_close(metrics);
    }
    is_done = 1;
    return unused;
}

// The calls begin and end while another thread does the library's work.
static int opening(void) {
    measure("solve");
    pthread_t thread = start(keep_opening);
    while (!is_done)
        measure("solve");
    return pthread_join(thread, NULL);
}

static int switching_off(void) {
    rawpmc_process_region_start("off for a while");
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
    spin(1);
    prctl(PR_TASK_PERF_EVENTS_ENABLE);
    rawpmc_region_stop("off for a while");
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
    measure("off");
    return 0;
}

// It fails if the library reads from a file that has taken the number of an event.
static int closing(void) {
    measure("before");
    long bytes_read = 0;
    for (int number = 3; number < 64; number++)
        dup2(open("/proc/self/exe", O_RDONLY), number);
    measure("closed");
    for (int number = 3; number < 64; number++)
        bytes_read += lseek(number, 0, SEEK_CUR);
    return bytes_read != 0;
}

static void *idle(void *unused) {
    pause();
    return unused;
}

// Six events for each thread would just fit the descriptors. It fails if it is left with under a fifth of
// them.
static int pool(void) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128});
    for (int threads = 0; threads < 17; threads++)
        start(idle);
    measure("solve");
    for (int files = 0; files < 128 / 5; files++)
        if (dup(STDERR_FILENO) < 0)
            return 1;
    return 0;
}

// A plain call that is not clean follows a process-wide one.
static int then_plain(void) {
    measure("solve");
    rawpmc_region_start("plain");
    spin(1);
    usleep(1000);
    return rawpmc_region_stop("plain");
}

int main(int argc, char **argv) {
    const char *names[] = {"older", "opening", "switching-off", "closing", "pool", "then-plain"};
    int (*programs[])(void) = {older, opening, switching_off, closing, pool, then_plain};
    for (size_t at = 0; argc == 2 && at < sizeof names / sizeof *names; at++)
        if (strcmp(argv[1], names[at]) == 0)
            return programs[at]();
    return 2;
}
