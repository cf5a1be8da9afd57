#include "pending.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/process.h"
#include "core/support.h"

#define POOL_SIZE 65536
#define COLLECT_EVERY (2 * MILLISECONDS)
/* An event this old may have failed, and then its times never come. */
#define SUSPECT_AFTER (100 * MILLISECONDS)

struct pending {
    struct pending *next;
    struct driver *driver;
    cl_event event;
    struct pace *pace;
    uint64_t enqueued;
    uint32_t slot;
};

static struct pending pool[POOL_SIZE], *unused;
static size_t pool_used;
static _Atomic(struct pending_list *) lists;
static _Atomic uint32_t held;
static _Atomic uint64_t last_collected;

/* The events belong to the parent's driver threads. */
static void forget_after_fork(void) {
    for (struct pending_list *list = lists; list; list = list->next_list) {
        list->first = list->last = NULL;
        list->being_read = false;
    }
    unused = NULL;
    pool_used = held = 0;
}

/* Registered after the driver has set itself up, so this runs before its own exit handlers. */
static void register_handlers(void) {
    atexit(pending_collect);
    pthread_atfork(NULL, NULL, forget_after_fork);
}

bool pending_has_room(void) { return PEEK(held) < POOL_SIZE; }

RARE void pending_add(struct pending_list *list, struct driver *driver, cl_event event,
                      const struct call *call, struct pace *pace) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handlers);
    process_lock();
    struct pending *pending = unused;
    if (pending)
        unused = pending->next;
    else if (pool_used < POOL_SIZE)
        pending = &pool[pool_used++];
    if (pending) {
        *pending = (struct pending){NULL, driver, event, pace, call->record->start, call->slot};
        *(list->first ? &list->last->next : &list->first) = pending;
        list->last = pending;
        held++;
        if (!list->listed) {
            list->listed = true;
            list->next_list = lists;
            lists = list;
        }
    }
    process_unlock();
    if (!pending)
        driver->real.clReleaseEvent(event);
}

bool pending_holds(struct pending_list *list, cl_event event) {
    process_lock();
    const struct pending *pending = list->first;
    while (pending && pending->event != event)
        pending = pending->next;
    process_unlock();
    return pending;
}

static bool read_time(const struct pending *pending, cl_profiling_info name, uint64_t *time) {
    return !pending->driver->real.clGetEventProfilingInfo(pending->event, name, sizeof *time, time,
                                                          NULL);
}

static bool has_ended(const struct pending *pending) {
    cl_int state = CL_COMPLETE;
    pending->driver->real.clGetEventInfo(pending->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                         sizeof state, &state, NULL);
    return state <= CL_COMPLETE;
}

/* True once the event has nothing more to tell. Times are asked for before the status, because
 * some drivers flush when asked for a status. */
static bool settle(const struct pending *pending, uint64_t time) {
    struct record times = {.owner = pending->slot};
    bool answered = read_time(pending, CL_PROFILING_COMMAND_END, &times.end);
    /* Some drivers answer early, with zero or a constant. */
    if (!answered || times.end < MILLISECONDS) {
        if ((!answered && time < pending->enqueued + SUSPECT_AFTER) || !has_ended(pending))
            return false;
        if (!read_time(pending, CL_PROFILING_COMMAND_END, &times.end))
            return true;
    }
    read_time(pending, CL_PROFILING_COMMAND_START, &times.start);
    read_time(pending, CL_PROFILING_COMMAND_SUBMIT, &times.handle);
    read_time(pending, CL_PROFILING_COMMAND_QUEUED, &times.value);
    thread_emit(&this_thread, OP_TIMING, times);
    pace_learn(pending->pace, times.end > times.start ? times.end - times.start : 0);
    return true;
}

static struct pending *first_of(struct pending_list *list) {
    process_lock();
    struct pending *first = list->first;
    process_unlock();
    return first;
}

static void drop_first(struct pending_list *list) {
    process_lock();
    struct pending *first = list->first, copy = *first;
    list->first = first->next;
    first->next = unused;
    unused = first;
    held--;
    process_unlock();
    copy.driver->real.clReleaseEvent(copy.event);
}

void pending_abandon(struct pending_list *list) {
    if (atomic_exchange(&list->being_read, true))
        return;
    this_thread.depth++;
    while (first_of(list))
        drop_first(list);
    this_thread.depth--;
    list->being_read = false;
}

RARE void pending_collect(void) {
    struct thread *thread = &this_thread;
    /* Inside a callback, the driver may hold the very locks that these questions need. */
    if (!PEEK(held) || thread->depth)
        return;
    thread->depth++;
    uint64_t start = now();
    unsigned settled = 0;
    POKE(last_collected, start);
    for (struct pending_list *list = lists; list; list = list->next_list) {
        if (atomic_exchange(&list->being_read, true))
            continue;
        for (struct pending *first; (first = first_of(list)) && settle(first, start); settled++)
            drop_first(list);
        list->being_read = false;
    }
    if (settled)
        thread_emit(thread, OP_COLLECT, (struct record){.start = start, .end = now()});
    thread->depth--;
}

void pending_collect_if_due(uint64_t time) {
    if (PEEK(held) && time > PEEK(last_collected) + COLLECT_EVERY)
        pending_collect();
}
