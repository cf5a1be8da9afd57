/* The driver's functions that are recorded. The runtime and every library end up in these.
 * A command made by any other is still seen while a window is open. */
#pragma once

#include "base/support.h"

#define NONE (-1)
#define MAX_FUNCTIONS 160

/* The commands come first, and among them those that take the device's time. */
enum role {
    LAUNCH,
    LAUNCH_EX,
    GRAPH,
    WRITE,
    READ,
    MOVE,
    FILL_16,
    FILL_32,
    FILL_2D_8,
    FILL_2D_16,
    FILL_2D_32,
    PREFETCH,
    PREFETCH_BATCH,
    COPY, /* from here on, the pointers say which way it goes */
    COPY_2D,
    COPY_3D,
    COPY_AS_BATCH, /* of one. No batch is promised to block */
    COPY_BATCH,
    COPY_3D_AS_BATCH,
    COPY_3D_BATCH,
    LAST_WORK = COPY_3D_BATCH,
    RECORD_EVENT,
    AWAIT_EVENT,
    LAST_COMMAND = AWAIT_EVENT,
    FINISH,
    WAIT,
    WAIT_FOR_ALL,
    WAIT_FOR_NAMED,
    POLL_EVENT,
    POLL_STREAM,
    ALLOCATE,
    ALLOCATE_ROWS,
    FREE,
    CHANGE_GRAPH,
    KEEPS_CUPTI, /* and gets no record */
    PLAIN, /* from here to NEW_CONTEXT, little is lost if one is missed */
    START,
    LOAD,
    NEW_CONTEXT, /* from here on they are rare, and are heard even while the job is asleep */
    NEW_STREAM,
    END_STREAM,
    BEGIN_CAPTURE,
    END_CAPTURE,
    INSTANTIATE,
    NEW_CONDITION,
    UNLOAD,
    END_CONTEXT
};

/* Name, what it is to the analysis, its role here, and where its parameters hold the stream and
 * the size. A width is followed by the height, and a batch's sizes by their count. */
struct function {
    const char *name, *kind;
    enum role role;
    int stream_at, size_at;
};

extern const struct function driver_functions[];
extern const size_t driver_function_count;
