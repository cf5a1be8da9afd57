/* Records the program's calls, of which CUPTI tells us on the way in and on the way out. */
#pragma once

#include "activity.h"
#include "functions.h"
#include "nvidia.h"

struct function {
    const char *name, *kind;
    enum role role;
    int stream_at, size_at;
};

/* The call that a thread is in. */
struct cuda_call {
    struct call call;
    const struct function *function;
    bool per_thread;
    unsigned inner_calls;
    uint32_t switches; /* of the windows, on the way in */
    struct stream *stream;
    struct issued *issued;
    struct pace *pace;
};

void calls_note_functions(void);
on_callback calls_on_callback;
/* Returns how many functions CUPTI will report. */
unsigned calls_start(void *subscriber);

static inline void *pointer_at(const struct callback *data, int offset) {
    return *(void *const *)(data->parameters + offset);
}
