// Keeps some software perf events open for as long as the machine runs.
//
// The kernel patches its scheduler when the first such event is opened and when the last is closed.
// QEMU 7.2 can keep a stale translation of code that is being patched, so it is best left alone.

#include <linux/perf_event.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    const unsigned events[] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_CONTEXT_SWITCHES,
                               PERF_COUNT_SW_CPU_MIGRATIONS};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = events[i]};
        if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0) {
            return 1;
        }
    }
    // The child inherits the descriptors, and the caller goes on once the patching is over.
    const pid_t child = fork();
    return child == 0 ? pause() : child < 0;
}
