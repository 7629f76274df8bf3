// The part of rawpmc.h that is compiled into the program, with the program's own flags.

#ifndef RAWPMC_H
#error "include <rawpmc.h> instead"
#endif

#ifdef RAWPMC_DISABLE
#include "disabled.h"
#define rawpmc_region_start_with(name, empty_regions) ((void)(empty_regions), rawpmc_region_start(name))
#define rawpmc_process_region_start_with(name, empty_regions)                                                \
    ((void)(empty_regions), rawpmc_process_region_start(name))
#define rawpmc_region_stop_kept(name) rawpmc_region_stop(*(name))
#else
// A call through these pointers skips the PLT. `used` keeps the compiler from making it a direct call again.
__attribute__((used)) static void (*rawpmc_start_entry)(rawpmc_metrics *) = rawpmc_metrics_start;
__attribute__((used)) static void (*rawpmc_end_entry)(rawpmc_metrics *) = rawpmc_metrics_end;

// Keeps the compiler from merging a start or an end in one arm of an `if` with that in the other, which
// would put the test or a jump inside the region. It emits no instruction.
static RAWPMC_INLINE void rawpmc_stay_in_this_branch(void) {
#if defined(__OPTIMIZE__) && (!defined(__clang__) || __clang_major__ >= 9)
    __asm__ goto("" : : : : next);
next:;
#endif
}

#define rawpmc_metrics_start(metrics) (rawpmc_stay_in_this_branch(), rawpmc_start_entry(metrics))
#define rawpmc_metrics_end(metrics) (rawpmc_end_entry(metrics), rawpmc_stay_in_this_branch())

// A named region starts or stops with two calls: pause, and then enter or leave. Nothing between them is
// counted in any region. They are for this header alone, and check only `name`. So `paused` must come from
// the call just before, `empty_regions` must not be null, and `length` must be that of `name` or SIZE_MAX.
typedef struct rawpmc_pause rawpmc_pause;
RAWPMC_API rawpmc_pause *rawpmc_region_pause(void);
RAWPMC_API rawpmc_status rawpmc_region_enter(rawpmc_pause *paused, void (*empty_regions)(bool nested),
                                             const char *name, size_t length);
RAWPMC_API rawpmc_status rawpmc_process_region_enter(rawpmc_pause *paused, void (*empty_regions)(bool nested),
                                                     const char *name);
RAWPMC_API rawpmc_status rawpmc_region_leave(rawpmc_pause *paused, const char *name, size_t length);

// The length of a literal, which spares the library a strlen; otherwise SIZE_MAX.
static RAWPMC_INLINE size_t rawpmc_known_length(const char *name) {
#ifdef __OPTIMIZE__
    const size_t length = name ? __builtin_strlen(name) : SIZE_MAX;
    if (__builtin_constant_p(length))
        return length;
#endif
    (void)name;
    return SIZE_MAX;
}

static RAWPMC_INLINE rawpmc_status rawpmc_region_start_with(const char *name, void (*empty_regions)(bool)) {
    rawpmc_stay_in_this_branch();
    rawpmc_pause *paused = rawpmc_region_pause();
    return rawpmc_region_enter(paused, empty_regions, name, rawpmc_known_length(name));
}

static RAWPMC_INLINE rawpmc_status rawpmc_process_region_start_with(const char *name,
                                                                    void (*empty_regions)(bool)) {
    rawpmc_stay_in_this_branch();
    return rawpmc_process_region_enter(rawpmc_region_pause(), empty_regions, name);
}

// It takes the address of the name, so that loading it from a C++ guard comes after the pause, uncounted.
static RAWPMC_INLINE rawpmc_status rawpmc_region_stop_kept(const char *const *name) {
    rawpmc_pause *paused = rawpmc_region_pause();
    const rawpmc_status status = rawpmc_region_leave(paused, *name, rawpmc_known_length(*name));
    rawpmc_stay_in_this_branch();
    return status;
}

static RAWPMC_INLINE rawpmc_status rawpmc_region_stop_inline(const char *name) {
    return rawpmc_region_stop_kept(&name);
}

#define rawpmc_region_start(name) rawpmc_region_start_with(name, rawpmc_empty_named_regions)
#define rawpmc_process_region_start(name) rawpmc_process_region_start_with(name, rawpmc_empty_named_regions)
#define rawpmc_region_stop(name) rawpmc_region_stop_inline(name)
#endif

// A tail call would put the function's epilogue inside the region.
#define RAWPMC_NO_TAIL_CALL() __asm__ __volatile__("")

static inline void rawpmc_empty_region(rawpmc_metrics *metrics) {
    rawpmc_metrics_start(metrics);
    rawpmc_metrics_end(metrics);
    RAWPMC_NO_TAIL_CALL();
}

static inline void rawpmc_empty_named_regions(bool nested) {
    if (nested) {
        rawpmc_region_start("outer");
        rawpmc_region_start("inner");
        rawpmc_region_stop("inner");
        rawpmc_region_stop("outer");
        // This differs from the other branch's end, so that the compiler cannot join the two with a jump.
        __asm__ __volatile__("# nested");
    } else {
        rawpmc_region_start("empty");
        rawpmc_region_stop("empty");
        RAWPMC_NO_TAIL_CALL();
    }
}

static inline rawpmc_status rawpmc_metrics_open(rawpmc_metrics **metrics, const rawpmc_options *options) {
    return rawpmc_metrics_open_with(metrics, options, sizeof *options, rawpmc_empty_region);
}

static inline rawpmc_status rawpmc_regions_configure(const rawpmc_options *options, const unsigned *cpus,
                                                     size_t cpu_count) {
    return rawpmc_regions_configure_with(options, sizeof *options, cpus, cpu_count);
}
