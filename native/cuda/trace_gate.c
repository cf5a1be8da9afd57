#include "trace_gate.h"

#include <stdlib.h>

#include "base/token_bucket.h"
#include "miscount.h"
#include "nvidia.h"
#include "os/clock.h"
#include "os/threads.h"

/* Tracing costs PyTorch 3 µs a command, and gets half a percent of the time. */
#define ONE_PART_IN 200
#define PRICE (ONE_PART_IN * 3 * (int64_t)MICROSECONDS)
#define MAX_SAVED_UP (8192 * PRICE)
/* In commands. A fair window is long enough to hold a whole step of most loops. */
#define FAIR_WINDOW 1024
#define CHOSEN_WINDOW 16
/* Tracing a graph of fewer nodes costs less than two switches. */
#define SMALL_GRAPH 48
/* A program too quick to be timed throughout pays for its many calls too, so it gets fewer. */
#define PRICE_OF_REOPENING (2 * FAIR_WINDOW * PRICE)
#define ENOUGH_TO_REOPEN (PRICE_OF_REOPENING + FAIR_WINDOW * PRICE)
/* CUPTI stays for a while after it was needed, since there may be more to come. */
#define STAY_AFTER_NEW (100 * MILLISECONDS)
#define STAY_AFTER_LONG (2 * SECONDS)

enum state { CLOSED, FAIR, CHOSEN, FOR_GOOD, ASLEEP, STOPPED };

static const int kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_FILL, ACTIVITY_PEER_COPY};
static os_lock lock = OS_LOCK_INIT;
static _Atomic(enum state) state = ASLEEP;
/* New and long commands have a bucket of their own. */
static struct token_bucket buckets[CHOSEN + 1];
static _Atomic int commands_left, holders;
static _Atomic uint32_t switches;
static atomic_bool has_gaps, is_kept_open;
static _Atomic(bool (*)(void)) bring_back; /* NULL unless CUPTI is torn down */
static _Atomic uint64_t needed_until;
_Atomic int captures_in_progress;

/* CUPTI comes and goes under the lock. It may wait for the loader's, which this thread may hold. */
static bool take_lock(void) {
    if (os_lock_take_within(&lock, PATIENCE_WITH_CUPTI))
        return true;
    miscount_note();
    return false;
}

static void pay(enum state account, uint64_t time, int64_t price) {
    bucket_take(&buckets[account], time, price, MAX_SAVED_UP);
}

static int set_tracing(bool on) {
    int first = (on ? nvidia.cuptiActivityEnable : nvidia.cuptiActivityDisable)(kinds[0]);
    for (size_t i = 1; !first && i < COUNT(kinds); i++)
        (on ? nvidia.cuptiActivityEnable : nvidia.cuptiActivityDisable)(kinds[i]);
    return first;
}

static bool is_open(enum state which) { return which != CLOSED && which < ASLEEP; }

/* Under the lock. False if the gate has had to stop. */
static bool restore_cupti(void) {
    bool (*restore)(void) = bring_back;
    if (!restore)
        return state != STOPPED;
    if (state != STOPPED && !restore())
        state = STOPPED;
    /* What was saved up meanwhile has paid for its return. */
    bucket_take(&buckets[FAIR], now(), 0, ENOUGH_TO_REOPEN + FAIR_WINDOW / 8 * PRICE);
    bring_back = NULL;
    return state != STOPPED;
}

static void need_until(uint64_t time) {
    if (time > LOAD_RELAXED(needed_until))
        STORE_RELAXED(needed_until, time);
}

/* Under the lock. What the switch itself takes is paid for too. Returns CUPTI's result. */
COLD static int change_to(enum state next) {
    enum state last = state, account = is_open(next) ? next : last;
    int result = 0;
    if (is_open(next) && !restore_cupti())
        return RESULT_NO_CUPTI;
    uint64_t start = now();
    if (is_open(last) != is_open(next)) {
        switches += is_open(next);
        result = set_tracing(is_open(next));
        switches += is_open(last);
    }
    if (account == FAIR || account == CHOSEN)
        pay(account, start, ONE_PART_IN * (int64_t)(now() - start));
    if (next == FAIR && last != ASLEEP)
        pay(FAIR, start, PRICE_OF_REOPENING);
    has_gaps |= next == CLOSED;
    commands_left = next == FAIR ? FAIR_WINDOW : CHOSEN_WINDOW;
    state = next;
    return result;
}

/* Unless the state has reached `limit`. */
COLD static void change_now(enum state next, enum state limit) {
    if (!take_lock())
        return;
    if (state < limit)
        change_to(next);
    os_lock_release(&lock);
}

int trace_gate_wake(void) {
    os_lock_take(&lock);
    has_gaps = false;
    bool for_good = is_kept_open || getenv(VARIABLE_EXACT);
    int result = state == ASLEEP ? change_to(for_good ? FOR_GOOD : FAIR) : 0;
    if (result)
        state = STOPPED;
    os_lock_release(&lock);
    return result;
}

void trace_gate_sleep(void) { change_now(ASLEEP, ASLEEP); }

static enum state choose(enum state last, bool is_wanted, uint64_t time) {
    int64_t enough = last == FAIR ? 0 : ENOUGH_TO_REOPEN;
    if (!LOAD_RELAXED(bring_back) && bucket_level(&buckets[FAIR], time) >= enough)
        return FAIR;
    if (last != CLOSED && LOAD_RELAXED(commands_left) > 0)
        return last;
    return is_wanted && bucket_level(&buckets[CHOSEN], time) > 0 ? CHOSEN : CLOSED;
}

/* Returns the state that it is then in. */
static enum state try_change(enum state last, enum state next) {
    if (next != last && (next != CLOSED || !LOAD_RELAXED(holders)) && os_lock_try(&lock)) {
        if (state < FOR_GOOD && (next != CLOSED || !holders))
            change_to(next);
        os_lock_release(&lock);
    }
    return LOAD_RELAXED(state);
}

static void count_off(uint32_t commands) {
    int left = LOAD_RELAXED(commands_left);
    STORE_RELAXED(commands_left, left > (int)commands ? left - (int)commands : 0);
}

uint8_t trace_gate_decide(struct timing_stats *stats, uint64_t time) {
    enum state last = LOAD_RELAXED(state);
    if (last >= FOR_GOOD)
        return last == FOR_GOOD ? FLAG_TIMED : 0;
    bool is_long = stats && LOAD_RELAXED(stats->long_for);
    bool is_wanted = is_long || !stats || !LOAD_RELAXED(stats->measured);
    if (is_wanted)
        need_until(time + (is_long ? STAY_AFTER_LONG : STAY_AFTER_NEW));
    enum state next = choose(last, is_wanted, time);
    if ((next = try_change(last, next)) != FAIR && next != CHOSEN)
        return is_open(next) ? FLAG_TIMED : 0;
    if (!is_long) {
        pay(next, time, PRICE);
        count_off(1);
    }
    return next == FAIR ? FLAG_TIMED : FLAG_TIMED | FLAG_CHOSEN;
}

/* A node costs a third of a command, and a sample takes a replay or two more than are paid for. */
bool trace_gate_decide_replay(uint32_t nodes, uint64_t time, bool may_shut) {
    enum state last = LOAD_RELAXED(state);
    if (last >= FOR_GOOD)
        return last == FOR_GOOD;
    enum state next = choose(last, false, time);
    if (next == FAIR && try_change(last, next) == FAIR) {
        pay(FAIR, time, nodes * PRICE);
        count_off(nodes);
        return true;
    }
    if (next == CHOSEN && nodes < SMALL_GRAPH)
        count_off(1);
    else if (may_shut)
        try_change(last, CLOSED);
    return false;
}

void trace_gate_hold(void) {
    holders++;
    if (!take_lock())
        return;
    if (state == CLOSED)
        change_to(CHOSEN);
    else if (state == CHOSEN) /* the next replay may need it too */
        commands_left = CHOSEN_WINDOW;
    os_lock_release(&lock);
}

void trace_gate_release(void) { holders--; }

void trace_gate_keep_open(void) {
    if (LOAD_RELAXED(state) != FOR_GOOD) {
        is_kept_open = true;
        change_now(FOR_GOOD, FOR_GOOD);
    }
}

void trace_gate_stop(void) { change_now(STOPPED, STOPPED); }

void trace_gate_restore_cupti(void) {
    if (!take_lock())
        return;
    restore_cupti();
    os_lock_release(&lock);
}

COLD void trace_gate_need_cupti(void) {
    need_until(now() + STAY_AFTER_NEW);
    if (bring_back)
        trace_gate_restore_cupti();
}

void trace_gate_tear_down(bool (*tear_down)(void), bool (*restore)(void), uint64_t time) {
    if (state != CLOSED || time < needed_until || !os_lock_try(&lock))
        return;
    if (state == CLOSED && !holders && !bring_back && tear_down())
        bring_back = restore;
    os_lock_release(&lock);
}

bool trace_gate_is_torn_down(void) { return bring_back; }

bool trace_gate_has_gaps(void) { return has_gaps; }

uint32_t trace_gate_switches(void) { return switches; }
