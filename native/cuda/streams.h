/* CUDA's devices, contexts and streams, under the numbers that records use. */
#pragma once

#include "core/handle_map.h"

struct stream {
    struct handle_node node;
    _Atomic uint32_t queue, device;
    _Atomic(const void *) context;
    atomic_bool has_work; /* since its context was last waited for */
    bool is_listed;
    struct stream *next;
    _Atomic enum { UNHEARD, ALIVE, DESTROYED } life;
};

/* `context` must be the calling thread's, unless it has been seen before. 0 for none. */
uint32_t device_of_current(const void *context);
/* The default stream is the legacy one, unless `per_thread`. NULL without a context. */
struct stream *stream_find(const void *handle, const void *context, bool per_thread);
void stream_created(const void *handle, const void *context);
/* For one that is about to be destroyed. False if it may leave work behind. */
bool stream_ends_idle(void *handle);
/* Asks the driver, so no other thread may be in a call. False if some cannot be asked. */
bool streams_are_idle(const void *context);
/* Stands for whichever streams the driver's own commands ran on. */
struct stream *stream_of_driver(uint32_t ordinal);
extern _Atomic(struct stream *) streams_in_use;
/* A context has ended, and another may come to have its address. */
void contexts_forget(void);
