/* Questions to the driver wait for the way out, where they cannot come between a call and the
 * number by which CUPTI knows it. */
#include "commands.h"

#include "buffers.h"
#include "core/spool.h"
#include "kernels.h"
#include "windows.h"

static struct pace transfer_paces[256];

void *command_stream(const struct function *function, const struct callback *data) {
    if (function->role == LAUNCH_EX) {
        const struct launch_sizes *sizes = pointer_at(data, 0);
        return sizes ? sizes->stream : NULL;
    }
    return function->stream_at == NONE ? NULL : pointer_at(data, function->stream_at);
}

static struct pace *name_launch(struct cuda_call *open, const struct callback *data,
                                const char *symbol) {
    bool is_ex = open->function->role == LAUNCH_EX;
    const unsigned *sizes = is_ex ? pointer_at(data, 0) : (const void *)(data->parameters + 8);
    struct shape *shape = sizes ? shape_of_function(pointer_at(data, is_ex ? 8 : 0), symbol,
                                                    PEEK(open->stream->device), sizes, sizes + 3)
                                : NULL;
    open->call.record->value = shape ? shape->id : 0;
    return shape ? &shape->pace : NULL;
}

static uint64_t bytes_of(const struct function *function, const struct callback *data) {
    if (function->size_at != NONE) {
        unsigned unit = function->role == FILL_32 ? 4 : function->role == FILL_16 ? 2 : 1;
        return unit * (uintptr_t)pointer_at(data, function->size_at);
    }
    const struct copy_2d *flat = pointer_at(data, 0);
    const struct copy_3d *deep = pointer_at(data, 0);
    if (!flat)
        return 0;
    return function->role == COPY_2D ? flat->width * flat->height
                                     : deep->width * deep->height * deep->depth;
}

RARE static struct pace *size_transfer(struct cuda_call *open, const struct callback *data) {
    struct record *record = open->call.record;
    record->value = bytes_of(open->function, data);
    uint64_t sort = hash_step(record->op * 64u, (uint64_t)__builtin_clzll(record->value | 1));
    return &transfer_paces[sort % COUNT(transfer_paces)];
}

/* Also asked on the way out, since another thread may open a window meanwhile. */
static void expect_if_traced(struct cuda_call *open, const struct callback *data) {
    if (!open->issued && (open->switches % 2 || open->switches != windows_switches()))
        open->issued = activity_expect(&open->call, data->correlation, open->stream,
                                       open->function->role == GRAPH);
}

void command_enter(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    struct record *record = open->call.record;
    /* The stream stands for an event that follows its latest command. */
    record->handle = (uintptr_t)(role == RECORD_EVENT ? pointer_at(data, 0) : open->stream);
    if (role > LAST_WORK)
        return;
    if (role == GRAPH) {
        windows_keep_open();
    } else {
        activity_note_counted(data->correlation);
        open->pace = role < GRAPH ? name_launch(open, data, NULL) : size_transfer(open, data);
    }
    open->switches = windows_switches();
    record->flags |= windows_decide(open->pace, record->start);
    expect_if_traced(open, data);
}

static bool was_captured(const struct cuda_call *open, const struct callback *data) {
    if (!PEEK(captures_in_progress))
        return false;
    void *stream = command_stream(open->function, data);
    if (!stream && open->per_thread)
        stream = (void *)STREAM_PER_THREAD;
    int status = 0;
    return (uintptr_t)stream > STREAM_LEGACY && !nvidia.cuStreamIsCapturing(stream, &status) &&
           status;
}

enum place { ON_DEVICE, PINNED, PAGEABLE };

static enum place place_of(const void *address) {
    int attribute = POINTER_MEMORY_TYPE;
    unsigned type = 0;
    if (nvidia.cuPointerGetAttributes(1, &attribute, &(void *){&type}, address))
        return PINNED; /* which claims nothing */
    return !type ? PAGEABLE : type == MEMORY_HOST ? PINNED : ON_DEVICE;
}

static enum place place_of_end(const struct copy_end *end) {
    return end->type == MEMORY_HOST      ? place_of(end->host)
           : end->type == MEMORY_UNIFIED ? place_of(end->device)
                                         : ON_DEVICE;
}

RARE static void note_direction(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    const struct copy_2d *flat = pointer_at(data, 0);
    const struct copy_3d *deep = pointer_at(data, 0);
    enum place from = ON_DEVICE, to = ON_DEVICE;
    if (role == COPY_2D || role == COPY_3D) {
        from = place_of_end(role == COPY_2D ? &flat->from : &deep->from);
        to = place_of_end(role == COPY_2D ? &flat->to : &deep->to);
    }
    if (role == WRITE || role == COPY)
        from = place_of(pointer_at(data, 8));
    if (role == READ || role == COPY)
        to = place_of(pointer_at(data, 0));

    struct record *record = open->call.record;
    if (from != ON_DEVICE && to != ON_DEVICE) {
        record->op = OP_ON_HOST;
        return;
    }
    if (role >= COPY)
        record->op += from != ON_DEVICE ? 1 : to != ON_DEVICE ? 2 : 0;
    if (from == PAGEABLE || to == PAGEABLE)
        record->flags |= FLAG_PAGEABLE;
    /* A write from pageable memory returns once it is staged, and a read only when it is done. */
    bool is_synchronous = open->function->stream_at == NONE;
    if (to == PAGEABLE || (is_synchronous && (to == PINNED || from == PINNED)))
        record->flags |= FLAG_BLOCKING;
}

void command_leave(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    struct record *record = open->call.record;
    if (was_captured(open, data) || (role > GRAPH && role <= LAST_WORK && !record->value)) {
        record->op = OP_ON_HOST;
        return;
    }
    if (role <= LAST_WORK)
        expect_if_traced(open, data);
    POKE(open->stream->has_work, true);
    if (role == AWAIT_EVENT)
        call_waits_on(&open->call, pointer_at(data, 8));
    if (role < GRAPH && !open->pace)
        open->pace = name_launch(open, data, data->symbol ? data->symbol : "(unnamed)");
    if (role < GRAPH && !call_is_recorded(&open->call))
        spool_count_unrecorded_launch(open->stream->device);
    if (role == WRITE || role == READ || (role >= COPY && role <= COPY_3D))
        note_direction(open, data);
    if (open->pace && open->issued && record->flags & FLAG_TIMED) {
        POKE(open->pace->measured, true);
        atomic_store_explicit(&open->issued->pace, open->pace, memory_order_release);
    }
}
