#include "timer.h"

#include <stdlib.h>

#include "buffers.h"
#include "callbacks.h"
#include "calls.h"
#include "core/journal.h"
#include "core/libraries.h"
#include "core/spool.h"
#include "os/threads.h"
#include "teardown.h"
#include "trace_gate.h"

static os_lock lock = OS_LOCK_INIT;
static _Atomic uint32_t running_in; /* the process, or 0 */
static bool is_awake, was_attached;

static void detach(void) {
    if (!was_attached)
        return;
    teardown_stop();
    trace_gate_stop();
    buffers_finish();
    if (nvidia.subscriber)
        nvidia.cuptiUnsubscribe(nvidia.subscriber);
    nvidia.cuptiActivityRegisterTimestampCallback(wall_clock); /* CUPTI's own choice */
}

static void stop_at_exit(void) { timer_stop(false); }

static bool attach(void) {
    if (!(was_attached = nvidia_subscribe(calls_on_callback)))
        return false;
    atexit(stop_at_exit); /* after CUPTI's own, so that it runs before them */
    int result = buffers_start();
    if (result) {
        nvidia_explain("CUPTI's tracing", result);
        return false;
    }
    strcpy(nvidia.refusal, "CUPTI would report no calls");
    return calls_start();
}

static bool wake(void) {
    if (was_attached || attach()) {
        callbacks_set_awake(true);
        int result = trace_gate_wake();
        if ((is_awake = !result))
            return true;
        nvidia_explain("CUPTI's tracing", result);
    }
    detach();
    return false;
}

/* CUPTI slows a program by being attached at all, so a job that is never woken never gets it. */
static void follow_spool(void) {
    if (spool_is_asleep()) {
        if (is_awake)
            trace_gate_sleep();
        is_awake = false;
        callbacks_set_awake(false);
    } else if (!is_awake) {
        bool is_first = !was_attached;
        if (is_first)
            nvidia.is_late = true;
        activity_restart();
        graphs_forget(); /* their updates went unheard */
        if (!wake()) {
            running_in = 0;
            journal_note("cuda", "refusal", nvidia.refusal);
        }
        if (is_first) {
            loader_expect_new();
            libraries_note_new();
        }
    }
}

/* On the clock's beat, so that all of a job's processes wake together. */
static void keep_ticking(void) {
    this_thread.depth++; /* what CUPTI calls from here is not the program's */
    while (running_in) {
        sleep_for(FLUSH_EVERY - now() % FLUSH_EVERY);
        os_lock_take(&lock);
        if (running_in && !captures_in_progress)
            follow_spool();
        if (running_in)
            teardown_watch_libraries();
        os_lock_release(&lock);
        buffers_flush();
    }
}

bool timer_start(void) {
    if (spool_is_asleep())
        atexit(stop_at_exit);
    else if (!wake())
        return false;
    running_in = os_process_id();
    teardown_start(stop_at_exit);
    os_start_thread(keep_ticking);
    return true;
}

bool timer_stop(bool frees_cupti) {
    uint32_t own = os_process_id();
    if (!atomic_compare_exchange_strong(&running_in, &own, 0))
        return false;
    this_thread.depth++;
    /* Waits for a wake. An exit from a signal handler may hold what that is waiting for. */
    if (os_lock_take_within(&lock, 3 * SECONDS))
        os_lock_release(&lock);
    if (frees_cupti) {
        detach();
    } else {
        teardown_at_exit();
        buffers_finish();
    }
    this_thread.depth--;
    return true;
}
