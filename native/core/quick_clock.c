#include "quick_clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

#define TIE_EVERY (500 * MICROSECONDS)
#define SHORTEST_BASELINE (5 * MILLISECONDS)
/* A machine that was suspended or moved has another counter, so the rate is kept fresh. */
#define LONGEST_BASELINE SECONDS
#define INTERRUPTED_TICKS 4000

static atomic_bool counter_is_trusted;

void quick_clock_start(void) {
    char name[8] = "";
    int mode = 0;
    long file = syscall(SYS_openat, AT_FDCWD,
                        "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                        O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    syscall(SYS_read, file, name, sizeof name - 1);
    syscall(SYS_close, file);
    counter_is_trusted =
        !strcmp(name, "tsc\n") && !prctl(PR_GET_TSC, &mode) && mode == PR_TSC_ENABLE;
}

APART uint64_t quick_clock_tie(struct quick_clock *clock) {
    if (!PEEK(counter_is_trusted))
        return now();
    uint64_t before = read_ticks(), time = now(), ticks = read_ticks();
    uint64_t baseline = time - clock->first_time;
    clock->good_for = 0;
    if (ticks - before > INTERRUPTED_TICKS)
        return time;
    if (baseline > SHORTEST_BASELINE && baseline <= LONGEST_BASELINE && ticks > clock->first_ticks)
        clock->rate = (baseline << 32) / (ticks - clock->first_ticks);
    if (baseline > LONGEST_BASELINE) {
        clock->first_time = time;
        clock->first_ticks = ticks;
    }
    /* Read after the clock, so that quick times lag it and never step back at a tie. */
    clock->ticks = ticks;
    clock->time = time;
    clock->good_for = clock->rate ? (TIE_EVERY << 32) / clock->rate : 0;
    return time;
}
