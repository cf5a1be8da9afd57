#include "buffers.h"

#include <stdlib.h>

#include "activity.h"
#include "nvidia.h"
#include "os/threads.h"
#include "trace_gate.h"

#define MIN_BUFFER (4 << 10)
#define MAX_BUFFER (256 << 10)

static os_lock flush_lock = OS_LOCK_INIT;
static bool is_finished, is_forked_child;
static atomic_bool is_started, has_xla;

/* Its buffers and its records are the parent's. */
static void after_fork(void) { is_forked_child = true; }
static void watch_forks(void) { os_after_fork(after_fork); }

/* CUPTI holds a buffer back while any command in it runs, which on a busy device is until it is
 * full. So its size follows the rate of commands. */
static void lend(uint8_t **buffer, size_t *size, size_t *max_records) {
    static _Atomic uint64_t last_time;
    static _Atomic size_t last_size = MIN_BUFFER;
    uint64_t time = now(), lasted = time - atomic_exchange(&last_time, time);
    *size = last_size;
    if (lasted < FLUSH_EVERY / 2 && *size < MAX_BUFFER)
        *size *= 2;
    else if (lasted > 2 * FLUSH_EVERY && *size > MIN_BUFFER)
        *size /= 2;
    last_size = *size;
    *max_records = 0;
    if (!(*buffer = malloc(*size)))
        *size = 0;
}

static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    (void)context, (void)stream, (void)size;
    if (is_forked_child)
        return;
    activity_read(buffer, used);
    free(buffer);
}

void buffers_flush(void) {
    if (has_xla || is_forked_child || !os_lock_try(&flush_lock))
        return;
    if (is_started && !is_finished && !captures_in_progress)
        nvidia.cuptiActivityFlushAll(0);
    os_lock_release(&flush_lock);
}

/* With copies traced and flushed, CUPTI 13.0 makes the GPU fault in a graph that XLA updates. */
void buffers_look_for_xla(void) {
    static const char *const signs[] = {"/jaxlib/", "xla_cuda_plugin", "/libtensorflow"};
    for (size_t i = 0; i < COUNT(signs) && !has_xla; i++)
        if (nvidia_has_loaded(signs[i]))
            has_xla = true;
}

int buffers_start(void) {
    buffers_look_for_xla();
    int result = nvidia.cuptiActivityRegisterTimestampCallback(now);
    if (result || (result = nvidia.cuptiActivityRegisterCallbacks(lend, take_back)))
        return result;
    static os_once once = OS_ONCE_INIT;
    os_run_once(&once, watch_forks);
    is_started = true;
    return 0;
}

bool buffers_pause(void) {
    if (has_xla || !os_lock_take_within(&flush_lock, SECONDS))
        return false;
    bool pauses = !is_finished && !nvidia.cuptiActivityFlushAll(FLUSH_FORCED);
    if (pauses)
        is_started = false;
    os_lock_release(&flush_lock);
    return pauses;
}

void buffers_finish(void) {
    /* An exit from a signal handler may hold what the timer's flush is waiting for. */
    if (!os_lock_take_within(&flush_lock, 3 * SECONDS))
        return;
    if (is_started && !is_finished)
        nvidia.cuptiActivityFlushAll(FLUSH_FORCED);
    is_finished = true;
    os_lock_release(&flush_lock);
}
