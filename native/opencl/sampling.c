#include "sampling.h"

#include <stdlib.h>

#include "core/clock.h"
#include "core/support.h"

/* An event costs about 20 µs. Earning one in this time keeps the cost near 0.4%. */
#define PRICE (5 * MILLISECONDS)
/* A program too quick to be timed throughout pays for its many calls too, so it gets fewer. */
#define PRICES_A_SAMPLE 2
/* Most of the error comes from the few sorts whose durations vary, so they get more samples. */
#define VARIED (10 * MICROSECONDS)
#define BURST 8
#define MOST_SAVED_UP 256
/* A program may queue thousands of long kernels before the first result comes back. */
#define MOST_SAVED_UP_FOR_NEW 2048
#define LONGEST_SKIP 16384

/* Credit is the time since `paid_until`, so an untimed launch only reads shared memory. */
static _Atomic int64_t paid_until = INT64_MIN / 2, new_paid_until = INT64_MIN / 2,
                       varied_paid_until = INT64_MIN / 2;
static bool time_everything;

__attribute__((constructor)) static void read_mode(void) {
    time_everything = getenv("WHYIDLE_EXACT");
}

static int64_t credit(_Atomic int64_t *account, uint64_t time) {
    return (int64_t)time - PEEK(*account);
}

static void pay(_Atomic int64_t *account, uint64_t time, int64_t count, int64_t most_saved_up) {
    int64_t floor = (int64_t)time - most_saved_up * (int64_t)PRICE, paid = PEEK(*account);
    POKE(*account, (paid > floor ? paid : floor) + count * (int64_t)PRICE);
}

static bool is_sampled(struct thread *thread, uint64_t time) {
    if (thread->burst_left) {
        thread->burst_left--;
        return true;
    }
    int64_t available = credit(&paid_until, time);
    if (available >= (int64_t)(4 * BURST * PRICE)) {
        pay(&paid_until, time, 1, MOST_SAVED_UP);
        return true;
    }
    /* A flood of launches earns no time, yet its far end must be sampled too. */
    if (thread->launches_until_burst && available < (int64_t)(BURST * PRICES_A_SAMPLE * PRICE)) {
        thread->launches_until_burst--;
        return false;
    }
    /* A random start: a fixed stride would alias with the program's loop. */
    if (thread_random(thread) % (4 * BURST))
        return false;
    if (available > 0)
        pay(&paid_until, time, BURST * PRICES_A_SAMPLE, MOST_SAVED_UP);
    thread->burst_left = BURST - 1;
    thread->launches_until_burst = LONGEST_SKIP / 2 + thread_random(thread) % LONGEST_SKIP;
    return true;
}

uint8_t sampling_decide(struct thread *thread, struct pace *pace, uint64_t time) {
    if (time_everything)
        return FLAG_TIMED;
    if (PEEK(pace->long_for))
        return FLAG_TIMED | FLAG_CHOSEN;
    if (is_sampled(thread, time))
        return FLAG_TIMED;
    if (PEEK(pace->spread) > (int32_t)VARIED && credit(&varied_paid_until, time) > 0 &&
        thread_random(thread) % 16 == 0) {
        pay(&varied_paid_until, time, PRICES_A_SAMPLE, MOST_SAVED_UP);
        return FLAG_TIMED;
    }
    if (PEEK(pace->measured) || credit(&new_paid_until, time) < (int64_t)PRICE)
        return 0;
    pay(&new_paid_until, time, 1, MOST_SAVED_UP_FOR_NEW);
    return FLAG_TIMED | FLAG_CHOSEN;
}
