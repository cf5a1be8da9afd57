/* cuptiFinalize waits for the device, which could hang a program, so every stream must be idle.
 * A graph that was traced writes its times to CUPTI's memory for ever, and the GPU faults once that
 * is gone, so a process that has graphs keeps CUPTI. */
#include "teardown.h"

#include <stdlib.h>

#include "activity.h"
#include "base/token_bucket.h"
#include "buffers.h"
#include "callbacks.h"
#include "core/journal.h"
#include "miscount.h"
#include "nvidia.h"
#include "os/clock.h"
#include "os/loader.h"
#include "os/threads.h"
#include "trace_gate.h"

/* CUPTI returns on the wall clock's beat, so that ranks which wait for each other stall at once. */
#define BEAT (4 * SECONDS)
#define TRY_EVERY (2 * MILLISECONDS)
/* Going and returning take some 15 ms, and get half a percent of the time. */
#define ONE_PART_IN 200
#define MAX_SAVED_UP (5 * (int64_t)SECONDS)
#define NEVER UINT64_MAX

atomic_bool teardown_is_on;
static atomic_bool is_forbidden, is_exiting, has_left_before, came_on_beat;
/* The thread that is tearing it down, for which the others' calls wait. */
static _Atomic(const struct thread *) under_way_on;
static _Atomic unsigned calls_under_way;
static _Atomic uint64_t next_change;
static struct token_bucket budget;
static void (*stop_at_exit)(void);
static THREAD_LOCAL const void *context_at_hand;
static THREAD_LOCAL bool is_asked;

bool teardown_is_wanted(void) {
    return process_records() && !getenv(VARIABLE_EXACT) && !getenv(VARIABLE_DORMANT) &&
           !getenv(VARIABLE_KEEP_CUPTI);
}

void teardown_stop(void) { teardown_is_on = false; }

void teardown_start(void (*at_exit)(void)) {
    stop_at_exit = at_exit;
    os_after_fork(teardown_stop);
    teardown_is_on = teardown_is_wanted() && nvidia.cupti_version >= OLDEST_CUPTI_TO_TEAR_DOWN;
}

void teardown_forbid(const char *reason) {
    if (!LOAD_RELAXED(is_forbidden) && !atomic_exchange(&is_forbidden, true) && teardown_is_on) {
        next_change = 0;
        journal_note("keeps_cupti", "reason", reason);
    }
}

bool teardown_is_allowed(void) { return teardown_is_on && !is_forbidden; }

void teardown_at_exit(void) {
    is_forbidden = is_exiting = true;
    if (teardown_is_on)
        trace_gate_restore_cupti(); /* which waits for a switch, and now makes none */
}

/* Its calls would pass the wrappers by. */
static bool finds_linked_library(void) {
    bool is_linked = loader_is_linked_to("libcuda.so", "/libcupti");
    if (is_linked)
        teardown_forbid("has code that is linked to the driver");
    return is_linked;
}

void teardown_watch_libraries(void) {
    if (trace_gate_is_torn_down() && finds_linked_library())
        trace_gate_restore_cupti();
}

void teardown_note_bypass(void) {
    if (LOAD_RELAXED(is_forbidden) || !teardown_is_on || finds_linked_library())
        return;
    teardown_forbid("calls the driver directly");
    if (has_left_before)
        miscount_note();
}

static void end_switch(struct call *call) {
    call_end(call, 0);
    const struct record *record = call->record;
    bucket_take(&budget, record->end, ONE_PART_IN * (int64_t)(record->end - record->start),
                MAX_SAVED_UP);
}

static bool restore(void) {
    if (finds_linked_library())
        miscount_note();
    if (is_exiting)
        return false;
    struct call call;
    call_begin(&call, OPERATION("(CUPTI returns)", "collect"), true);
    int result = 0;
    activity_renumber();
    if (nvidia_subscribe_again() && (result = buffers_start()))
        nvidia_explain("CUPTI's tracing", result);
    bool is_back = nvidia.subscriber && !result;
    if (is_back) {
        callbacks_restart();
        atexit(stop_at_exit);
    } else {
        teardown_stop();
        journal_note("cuda", "refusal", nvidia.refusal);
    }
    next_change = 0;
    came_on_beat = false;
    end_switch(&call);
    return is_back;
}

void teardown_if_asked(void) {
    if (is_asked && !nvidia.cuptiFinalize())
        nvidia.subscriber = NULL;
    is_asked = false;
}

static bool is_safe(void) {
    this_thread.depth++;
    bool is_quiet = calls_under_way == 1 && !is_forbidden && streams_are_idle(context_at_hand);
    this_thread.depth--;
    return is_quiet;
}

static bool tear_down(void) {
    if (finds_linked_library())
        return false;
    under_way_on = &this_thread;
    if (is_safe()) {
        struct call call;
        call_begin(&call, OPERATION("(CUPTI leaves)", "collect"), true);
        is_asked = buffers_pause();
        nvidia.cuStreamQuery(NULL); /* for its callback */
        if (nvidia.subscriber) {
            call.record->op = OP_EMPTY;
            teardown_forbid("has XLA, or CUPTI would not leave");
            buffers_start();
        }
        is_asked = false;
        end_switch(&call);
    }
    has_left_before |= !nvidia.subscriber;
    return !nvidia.subscriber;
}

COLD static void change(const void *context) {
    uint64_t time = now();
    next_change = time + TRY_EVERY;
    if (trace_gate_is_torn_down()) {
        if (is_forbidden || bucket_level(&budget, time) > 0) {
            trace_gate_restore_cupti();
            came_on_beat = true;
        }
    } else if (is_forbidden) {
        next_change = NEVER;
    } else if (came_on_beat || bucket_level(&budget, time) > -MAX_SAVED_UP) {
        /* A debt puts off the next beat. One that is run up by being needed keeps CUPTI here. */
        context_at_hand = context;
        trace_gate_tear_down(tear_down, restore, time);
        if (under_way_on == &this_thread)
            under_way_on = NULL;
    }
    if (trace_gate_is_torn_down())
        next_change = time + 3 * BEAT / 2 - (wall_clock() + BEAT / 2) % BEAT;
}

COLD static void wait_for_teardown(void) {
    for (uint64_t end = now() + PATIENCE_WITH_CUPTI; under_way_on && now() < end;)
        os_yield();
}

void teardown_call_begins(const void *context) {
    calls_under_way++;
    if (under_way_on)
        wait_for_teardown();
    if (context && this_thread.last_return >= LOAD_RELAXED(next_change))
        change(context);
}

void teardown_call_ends(void) { calls_under_way--; }
