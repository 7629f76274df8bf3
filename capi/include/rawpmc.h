// rawpmc: hardware performance counters and energy for one region of code. C11, or C++11.
//
//     rawpmc_metrics *m;
//     if (rawpmc_metrics_open(&m, NULL) != RAWPMC_OK)
//         fprintf(stderr, "error: %s\n", rawpmc_error_message());
//     rawpmc_metrics_start(m);
//     work();
//     rawpmc_metrics_end(m);
//     rawpmc_metrics_print(m, stdout);
//     rawpmc_metrics_close(m);
//
// Build with `pkg-config --cflags --libs rawpmc`. With -DRAWPMC_DISABLE every call compiles to nothing,
// every value is absent, and there is nothing to link.
//
// A null pointer is an error, not a crash, unless a comment allows it. Strings end in a NUL, and the library
// keeps no pointer to them.

#ifndef RAWPMC_H
#define RAWPMC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define RAWPMC_VERSION "0.1.0"

// What a failed call stores for a count. For a double, it stores NaN.
#define RAWPMC_NO_COUNT UINT64_MAX

#define RAWPMC_INLINE inline __attribute__((always_inline))
#ifdef RAWPMC_DISABLE
#define RAWPMC_API static RAWPMC_INLINE
#else
#define RAWPMC_API __attribute__((nothrow, visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

// ---- Errors

typedef enum rawpmc_status {
    RAWPMC_OK = 0,
    RAWPMC_ABSENT = 1,        // the value was not measured
    RAWPMC_INVALID_INPUT = 2, // a name or argument is wrong, and would be on any machine
    RAWPMC_UNAVAILABLE = 3,   // this processor, kernel or user cannot do it
    RAWPMC_IO_ERROR = 4,
    RAWPMC_WRONG_THREAD = 5,
    RAWPMC_INTERNAL_ERROR = 6
} rawpmc_status;

// The cause of this thread's last failure, and the cure. Valid until its next failure; never null.
RAWPMC_API const char *rawpmc_error_message(void);

// The code of that failure, as saved results have it: "no-pmu". Decide by this, since the message may change
// in any release. It is "" before the first failure, and valid until the next.
RAWPMC_API const char *rawpmc_error_code(void);

// The version of the library, which may be later than RAWPMC_VERSION.
RAWPMC_API const char *rawpmc_version(void);

// ---- What to count

typedef enum rawpmc_ring {
    RAWPMC_RING_DEFAULT = 0, // the set-up's, or else user mode
    RAWPMC_RING_USER = 1,
    RAWPMC_RING_KERNEL = 2,
    RAWPMC_RING_ALL = 3
} rawpmc_ring;

typedef enum rawpmc_backend {
    RAWPMC_BACKEND_ANY = 0, // the best that works
    RAWPMC_BACKEND_RAW = 1,
    RAWPMC_BACKEND_PERF = 2,
    RAWPMC_BACKEND_CLOCK = 3
} rawpmc_backend;

// What a handle counts. All but the first use perf, and cost a system call for each event and thread or CPU
// at each end of a region. Any thread may use their handles.
typedef enum rawpmc_target {
    RAWPMC_THREAD = 0,              // the opening thread, which alone may use the handle
    RAWPMC_THREAD_AND_CHILDREN = 1, // also the threads and processes that it starts from now on
    RAWPMC_THREAD_ON_CPU = 2,       // the opening thread, only while it is on `cpu`
    RAWPMC_PROCESS = 3,             // all threads of the process `id`, and all that they start from now on
    RAWPMC_OTHER_THREAD = 4,        // the thread `id` of any process, and all that it starts from now on
    RAWPMC_CPUS = 5                 // all that runs on `cpus`, or only the tasks of `cgroup` there
} rawpmc_target;

enum {
    RAWPMC_PIN = 1,            // keep the thread on `cpu` until the handle is closed
    RAWPMC_ENERGY = 2,         // read RAPL too; it costs a system call for each domain at each end
    RAWPMC_ENERGY_ALIGNED = 4, // and wait at both ends for RAPL's next update
    RAWPMC_LENIENT = 8,        // an event that this machine cannot count is absent, not an error
    RAWPMC_KEEP_SAMPLES = 16   // named regions keep the counts of every call
};

// Zero is the default of every field, in later releases too. RAWPMC_EVENTS, RAWPMC_GROUP,
// RAWPMC_METRICS, RAWPMC_RING and RAWPMC_BACKEND in the environment override these choices.
typedef struct rawpmc_options {
    const char *events; // separated by commas
    const char *group;  // such as "cache", or "memory" for the machine's DRAM traffic
    rawpmc_ring ring;
    rawpmc_backend backend;
    rawpmc_target target;
    unsigned flags;
    unsigned cpu;
    unsigned idle_baseline_ms; // read energy, and first sleep this long to measure the idle power
    const char *metrics;       // as after -M, such as "TopdownL1" or "tma_dram_bound"
    long id;                   // a process or a thread, as after -p or -t
    const char *cpus;          // as after -C, such as "0,2-5"; null for all that are online
    const char *cgroup;        // as after -G, such as "system.slice/nginx.service"
} rawpmc_options;

// ---- One region at a time

typedef struct rawpmc_metrics rawpmc_metrics;
typedef struct rawpmc_report rawpmc_report;

// From worst to best.
typedef enum rawpmc_verdict {
    RAWPMC_INVALID = 0,   // there are no counts
    RAWPMC_UNCHECKED = 1, // a check could not be made, or counts are estimates
    RAWPMC_SWITCHED = 2,  // the thread left its CPU for a while; raw counts include other tasks' work
    RAWPMC_CLEAN = 3
} rawpmc_verdict;

// Opens counters. `options` may be null. It then succeeds even on a machine with no counters, and the results
// say what is missing.
static inline rawpmc_status rawpmc_metrics_open(rawpmc_metrics **metrics, const rawpmc_options *options);

// The same, for bindings. `empty_region` calls start and end on its argument and does nothing else; what
// that counts is subtracted from every region. It may be null.
RAWPMC_API rawpmc_status rawpmc_metrics_open_with(rawpmc_metrics **metrics, const rawpmc_options *options,
                                                  size_t options_size,
                                                  void (*empty_region)(rawpmc_metrics *));

// Any thread may close a handle.
RAWPMC_API void rawpmc_metrics_close(rawpmc_metrics *metrics);

// Begin and end a region. They return nothing, since testing it would be counted. Called on the wrong
// thread they read nothing, and the handle answers RAWPMC_WRONG_THREAD from then on.
RAWPMC_API void rawpmc_metrics_start(rawpmc_metrics *metrics);
RAWPMC_API void rawpmc_metrics_end(rawpmc_metrics *metrics);

// The last region's count of an event, less the cost of reading. "time" is in nanoseconds, "tsc" in ticks.
RAWPMC_API rawpmc_status rawpmc_metrics_get(const rawpmc_metrics *metrics, const char *name, uint64_t *count);

// The same, with the cost of reading left in.
RAWPMC_API rawpmc_status rawpmc_metrics_uncorrected(const rawpmc_metrics *metrics, const char *name,
                                                    uint64_t *count);

// A derived metric of the group being counted, such as "ipc".
RAWPMC_API rawpmc_status rawpmc_metrics_metric(const rawpmc_metrics *metrics, const char *name,
                                               double *value);

// The energy of a whole RAPL domain, such as "package" or "dram". Absent for a region under 10 ms.
RAWPMC_API rawpmc_status rawpmc_metrics_joules(const rawpmc_metrics *metrics, const char *domain,
                                               double *joules);

// Why the energy of `domain` is doubtful or absent, or "". The text is valid until this thread calls this
// again.
RAWPMC_API const char *rawpmc_metrics_energy_caveat(const rawpmc_metrics *metrics, const char *domain);

// Why a count or metric of the uncore, such as "dram-gb-per-s", is doubtful or absent, or "". The text is
// valid until this thread calls this again, or rawpmc_report_uncore_caveat.
RAWPMC_API const char *rawpmc_metrics_uncore_caveat(const rawpmc_metrics *metrics, const char *name);

// The last region's verdict. It is RAWPMC_INVALID if the handle is null or belongs to another thread.
RAWPMC_API rawpmc_verdict rawpmc_metrics_verdict(const rawpmc_metrics *metrics);

// Why the last region is not clean, or "". Valid until this thread calls it again.
RAWPMC_API const char *rawpmc_metrics_reason(const rawpmc_metrics *metrics);

// The back end in use. It is RAWPMC_BACKEND_ANY if the handle is null or belongs to another thread.
RAWPMC_API rawpmc_backend rawpmc_metrics_backend(const rawpmc_metrics *metrics);

// Prints the table, and flushes the stream.
RAWPMC_API rawpmc_status rawpmc_metrics_print(const rawpmc_metrics *metrics, FILE *stream);

// Saves the last region under `name`, as rawpmc_report_save does.
RAWPMC_API rawpmc_status rawpmc_metrics_save(const rawpmc_metrics *metrics, const char *name,
                                             const char *path);

// The last region as a report, in which it is called `name`.
RAWPMC_API rawpmc_status rawpmc_metrics_report(const rawpmc_metrics *metrics, const char *name,
                                               rawpmc_report **report);

// ---- Named regions, on any number of threads

// Enters the region `name`, inside whichever is open on this thread. It counts this thread alone.
RAWPMC_API rawpmc_status rawpmc_region_start(const char *name);

// The same, but it counts all threads of the process, until this thread calls rawpmc_region_stop. Put it
// around a parallel phase: each end takes system calls.
RAWPMC_API rawpmc_status rawpmc_process_region_start(const char *name);

// Leaves the region `name`. It fails, and ends none, unless that is the innermost one.
RAWPMC_API rawpmc_status rawpmc_region_stop(const char *name);

// Declares that this thread's open regions do `amount` more of `unit`, such as "flops", "bytes" or
// "elements". Each of them gets the value `declared-UNIT`, which `rawpmc roofline` uses.
RAWPMC_API rawpmc_status rawpmc_work(const char *unit, uint64_t amount);

// Chooses what named regions count. Call it before the first region. If `cpus` is not null, each thread is
// pinned to one of them.
static inline rawpmc_status rawpmc_regions_configure(const rawpmc_options *options, const unsigned *cpus,
                                                     size_t cpu_count);

// The same, for bindings.
RAWPMC_API rawpmc_status rawpmc_regions_configure_with(const rawpmc_options *options, size_t options_size,
                                                       const unsigned *cpus, size_t cpu_count);

// A report of every call that has ended, on all threads. RAWPMC_OUTPUT=FILE saves the same at exit.
RAWPMC_API rawpmc_status rawpmc_regions_report(rawpmc_report **report);

// Forgets every call that has ended.
RAWPMC_API void rawpmc_regions_reset(void);

// ---- Reports. They never change, any thread may read them, and their strings last until they are freed.

typedef enum rawpmc_format { RAWPMC_TABLE = 0, RAWPMC_CSV = 1, RAWPMC_JSON = 2 } rawpmc_format;

typedef enum rawpmc_statistic {
    RAWPMC_TOTAL = 0,
    RAWPMC_MIN = 1,
    RAWPMC_MEDIAN = 2,
    RAWPMC_P99 = 3,
    RAWPMC_MAX = 4
} rawpmc_statistic;

RAWPMC_API void rawpmc_report_free(rawpmc_report *report);

// The report as text, or null on failure.
RAWPMC_API const char *rawpmc_report_text(const rawpmc_report *report, rawpmc_format format);

RAWPMC_API rawpmc_status rawpmc_report_print(const rawpmc_report *report, rawpmc_format format, FILE *stream);

// Saves to `path`: JSON if it ends in .json, CSV for .csv, and otherwise the table. In the path, %h
// stands for the host, %p for the process, %r for the MPI rank and %% for a % sign. "-" is standard output.
RAWPMC_API rawpmc_status rawpmc_report_save(const rawpmc_report *report, const char *path);

// The title of a region, such as "sort", or "solve > sort" if it is nested. The calls below take it as
// `region`. It is null past the last region.
RAWPMC_API const char *rawpmc_report_region(const rawpmc_report *report, size_t index);

// The name of one of a region's counts, or null past the last.
RAWPMC_API const char *rawpmc_report_event(const rawpmc_report *report, const char *region, size_t index);

// How many calls had this verdict or a better one: RAWPMC_INVALID gives all.
RAWPMC_API rawpmc_status rawpmc_report_calls(const rawpmc_report *report, const char *region,
                                             rawpmc_verdict at_least, uint64_t *calls);

// A benchmark's counts and those of the uncore have only a total. Their other statistics are absent.
RAWPMC_API rawpmc_status rawpmc_report_get(const rawpmc_report *report, const char *region, const char *name,
                                           rawpmc_statistic statistic, uint64_t *count);

RAWPMC_API rawpmc_status rawpmc_report_metric(const rawpmc_report *report, const char *region,
                                              const char *name, double *value);

// In a sum of several threads, the largest total of the event `name` on one thread, over their mean.
RAWPMC_API rawpmc_status rawpmc_report_imbalance(const rawpmc_report *report, const char *region,
                                                 const char *name, double *imbalance);

RAWPMC_API rawpmc_status rawpmc_report_joules(const rawpmc_report *report, const char *region,
                                              const char *domain, double *joules);

// As rawpmc_metrics_uncore_caveat, and its text lasts only as long.
RAWPMC_API const char *rawpmc_report_uncore_caveat(const rawpmc_report *report, const char *region,
                                                   const char *name);

#include "rawpmc/inline.h"

#ifdef __cplusplus
}
#endif

#endif
