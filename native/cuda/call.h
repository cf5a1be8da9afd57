/* One call of the program, from its way in to its way out. */
#pragma once

#include "activity.h"
#include "functions.h"
#include "nvidia.h"

/* The call that a thread is in. */
struct cuda_call {
    struct call call;
    const struct function *function;
    bool per_thread;
    uint32_t callback;    /* 0 until CUPTI has reported it */
    unsigned inner_calls; /* of the same function */
    uint32_t switches;    /* of the windows, on the way in */
    struct stream *stream;
    struct issued *issued;
    struct timing_stats *stats;
    struct replay replay; /* of a graph */
    bool holds_gate;
};

static inline void *pointer_at(const struct callback *data, int offset) {
    return *(void *const *)(data->parameters + offset);
}
