#include "windows.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/record.h"
#include "core/support.h"
#include "nvidia.h"

/* Tracing costs PyTorch 3 µs a command, and gets half a percent of the time. */
#define ONE_PART_IN 200
#define PRICE (ONE_PART_IN * 3 * (int64_t)MICROSECONDS)
#define MOST_SAVED_UP (8192 * PRICE)
/* In commands. A fair window is long enough to hold a whole step of most loops. */
#define FAIR_WINDOW 1024
#define CHOSEN_WINDOW 16
/* A program too quick to be timed throughout pays for its many calls too, so it gets fewer. */
#define PRICE_OF_REOPENING (2 * FAIR_WINDOW * PRICE)

enum state { CLOSED, FAIR, CHOSEN, FOR_GOOD, STOPPED };

static const int kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_FILL, ACTIVITY_PEER_COPY};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(enum state) state;
/* Credit is the time since then. New and long commands have an account of their own. */
static _Atomic int64_t paid_until[] = {[FAIR] = INT64_MIN / 2, [CHOSEN] = INT64_MIN / 2};
static _Atomic int commands_left;
static _Atomic uint32_t switches = 1;
static atomic_bool has_gaps;

static int64_t credit(enum state account, uint64_t time) {
    return (int64_t)time - PEEK(paid_until[account]);
}

static void pay(enum state account, uint64_t time, int64_t price) {
    int64_t floor = (int64_t)time - MOST_SAVED_UP, paid = PEEK(paid_until[account]);
    POKE(paid_until[account], (paid > floor ? paid : floor) + price);
}

static int set_tracing(bool on) {
    int first = (on ? nvidia.cuptiActivityEnable : nvidia.cuptiActivityDisable)(kinds[0]);
    for (size_t i = 1; !first && i < COUNT(kinds); i++)
        (on ? nvidia.cuptiActivityEnable : nvidia.cuptiActivityDisable)(kinds[i]);
    return first;
}

static bool is_open(enum state which) { return which != CLOSED && which != STOPPED; }

/* Under the lock. What the switch itself takes is paid for too. */
RARE static void change_to(enum state next) {
    enum state last = state, account = is_open(next) ? next : last;
    if (last == STOPPED || (last == FOR_GOOD && next != STOPPED))
        return;
    uint64_t start = now();
    if (is_open(last) != is_open(next)) {
        switches += is_open(next);
        set_tracing(is_open(next));
        switches += is_open(last);
    }
    if (account == FAIR || account == CHOSEN)
        pay(account, start, ONE_PART_IN * (int64_t)(now() - start));
    if (next == FAIR)
        pay(FAIR, start, PRICE_OF_REOPENING);
    has_gaps |= next == CLOSED;
    commands_left = next == FAIR ? FAIR_WINDOW : CHOSEN_WINDOW;
    state = next;
}

RARE static void change_now(enum state next) {
    pthread_mutex_lock(&lock);
    change_to(next);
    pthread_mutex_unlock(&lock);
}

int windows_start(void) {
    int result = set_tracing(true);
    state = result ? STOPPED : getenv("WHYIDLE_EXACT") ? FOR_GOOD : FAIR;
    return result;
}

static enum state choose(enum state last, bool is_wanted, uint64_t time) {
    if (credit(FAIR, time) >= (last == FAIR ? 0 : PRICE_OF_REOPENING + FAIR_WINDOW * PRICE))
        return FAIR;
    if (last != CLOSED && PEEK(commands_left) > 0)
        return last;
    return is_wanted && credit(CHOSEN, time) > 0 ? CHOSEN : CLOSED;
}

uint8_t windows_decide(struct pace *pace, uint64_t time) {
    enum state last = PEEK(state);
    if (last >= FOR_GOOD)
        return last == FOR_GOOD ? FLAG_TIMED : 0;
    bool is_long = pace && PEEK(pace->long_for);
    enum state next = choose(last, is_long || !pace || !PEEK(pace->measured), time);
    if (next != last && !pthread_mutex_trylock(&lock)) {
        change_to(next);
        pthread_mutex_unlock(&lock);
    }
    if ((next = PEEK(state)) != FAIR && next != CHOSEN)
        return is_open(next) ? FLAG_TIMED : 0;
    if (!is_long) {
        pay(next, time, PRICE);
        POKE(commands_left, PEEK(commands_left) - (PEEK(commands_left) > 0));
    }
    return next == FAIR ? FLAG_TIMED : FLAG_TIMED | FLAG_CHOSEN;
}

void windows_keep_open(void) {
    if (PEEK(state) < FOR_GOOD)
        change_now(FOR_GOOD);
}

void windows_stop(void) { change_now(STOPPED); }

bool windows_have_gaps(void) { return has_gaps; }

uint32_t windows_switches(void) { return switches; }
