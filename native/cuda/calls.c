#include "calls.h"

#include <errno.h>
#include <stdlib.h>

#include "buffers.h"
#include "callbacks.h"
#include "commands.h"
#include "core/journal.h"
#include "cubin.h"
#include "kernels.h"
#include "teardown.h"
#include "trace_gate.h"

#define HAS_GRAPHS "uses graphs"

static struct {
    const struct function *function;
    bool per_thread;
} by_callback[MAX_CALLBACKS];
static _Atomic uint8_t ops[MAX_FUNCTIONS];
static bool is_known_to_cupti[MAX_FUNCTIONS];

static THREAD_LOCAL struct cuda_call open_call;

uint8_t op_attach(void) { return OPERATION("cuInit", "discover"); }

/* By name, since their numbers go on growing. A suffix marks the per-thread default stream. */
unsigned calls_start(void) {
    unsigned enabled = 0;
    callbacks_start();
    if (getenv(VARIABLE_EXACT) || nvidia.cupti_version < OLDEST_CUPTI_TO_SAMPLE_GRAPHS)
        graphs_keep_to_nodes();
    for (uint32_t id = 1; id < MAX_CALLBACKS; id++) {
        const char *name = NULL;
        if (nvidia.cuptiGetCallbackName(DOMAIN_DRIVER, id, &name) || !name)
            continue;
        const struct function *each = driver_functions, *end = each + driver_function_count;
        while (each < end && !nvidia_is_callback_of(name, each->name, &by_callback[id].per_thread))
            each++;
        if (each == end)
            continue;
        by_callback[id].function = each;
        is_known_to_cupti[each - driver_functions] = true;
        enabled += callbacks_add(id, each->role < NEW_CONTEXT);
    }
    return enabled;
}

static struct stream *stream_of(const struct cuda_call *open, const struct callback *data) {
    return stream_find(command_stream(open->function, data), data->context, open->per_thread);
}

static void wait_for_context(struct call *call, const void *context) {
    for (struct stream *stream = streams_in_use; stream; stream = stream->next)
        if (LOAD_RELAXED(stream->context) == context && atomic_exchange(&stream->has_work, false))
            call_waits_on(call, stream);
}

COLD static void enter_off_stream(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    if (role == WAIT) {
        call_waits_on(&open->call, pointer_at(data, 0));
    } else if (role == WAIT_FOR_ALL || role == WAIT_FOR_NAMED) {
        void *named = role == WAIT_FOR_NAMED ? pointer_at(data, 0) : NULL;
        wait_for_context(&open->call, named ? named : data->context);
    } else if (role == FREE) {
        open->call.record->handle = (uintptr_t)pointer_at(data, 0);
    } else if (role == END_STREAM) {
        if (teardown_is_allowed() &&
            (captures_in_progress || !stream_ends_idle(pointer_at(data, 0))))
            teardown_forbid("destroys a stream that may be busy");
    } else if (role == BEGIN_CAPTURE || role == INSTANTIATE) {
        teardown_forbid(HAS_GRAPHS);
        /* CUPTI prepares for a graph's nodes as it is made. */
        graphs_hold_gate();
        open->holds_gate = role == INSTANTIATE;
        captures_in_progress += role == BEGIN_CAPTURE;
    } else if (role == NEW_CONTEXT) { /* another library may have started CUDA */
        buffers_look_for_xla();
    } else if (role == NEW_CONDITION) {
        graphs_keep_to_nodes();
        /* CUPTI sees one pass of a loop whose graph was made while it was not tracing. */
        if (getenv(VARIABLE_DORMANT))
            journal_note("miscount", "api", "cuda");
    } else if (role == END_CONTEXT) {
        teardown_forbid("ends a context");
        buffers_flush();
    }
}

static uint8_t op_of(const struct function *function) {
    return operation_code(&ops[function - driver_functions], function->name, function->kind);
}

static void enter(struct cuda_call *open, const struct function *function, bool per_thread,
                  const struct callback *data) {
    enum role role = function->role;
    open->function = function;
    open->per_thread = per_thread;
    open->stream = NULL, open->issued = NULL, open->stats = NULL;
    open->callback = 0, open->holds_gate = false;
    if (role == KEEPS_CUPTI)
        teardown_forbid("calls a function that makes a teardown unsafe");
    if (role == POLL_EVENT || role == POLL_STREAM || role == KEEPS_CUPTI)
        return;
    if (role == GRAPH)
        teardown_forbid(HAS_GRAPHS);
    if (role == LOAD) /* only CUPTI shows its cubin */
        trace_gate_need_cupti();
    call_begin(&open->call, op_of(function), true);
    if (role > FINISH) {
        enter_off_stream(open, data);
    } else if ((open->stream = stream_of(open, data))) {
        open->call.record->owner = LOAD_RELAXED(open->stream->queue);
        if (role <= LAST_COMMAND)
            command_enter(open, data);
    }
}

static void note_allocation(struct cuda_call *open, const struct callback *data, int result) {
    struct record *record = open->call.record;
    uint64_t size = (uintptr_t)pointer_at(data, open->function->size_at);
    if (open->function->role == ALLOCATE_ROWS)
        size *= result ? (uintptr_t)pointer_at(data, 16) : *(size_t *)pointer_at(data, 8);
    record->owner = device_of_current(data->context);
    record->value = size;
    record->handle = result ? size : *(uint64_t *)pointer_at(data, 0);
}

NOINLINE static void note_poll(struct cuda_call *open, const struct callback *data, int result) {
    if (result && result != RESULT_NOT_READY)
        return;
    void *asked = open->function->role == POLL_EVENT ? pointer_at(data, 0) : stream_of(open, data);
    call_polled(op_of(open->function), asked, !result);
}

/* A capture that was spoiled ends too. */
static bool ends_capture(int result) {
    return captures_in_progress > 0 &&
           (!result || result == RESULT_CAPTURE_SPOILED || result == RESULT_CAPTURE_UNJOINED);
}

COLD static void leave_other(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    int result = *data->result;
    if (role <= WAIT_FOR_NAMED) {
        open->call.record->flags |= FLAG_BLOCKING;
    } else if (role == ALLOCATE || role == ALLOCATE_ROWS) {
        note_allocation(open, data, result);
    } else if (role == NEW_STREAM && !result) {
        stream_created(*(void **)pointer_at(data, 0), data->context);
    } else if (role == BEGIN_CAPTURE ? result : role == END_CAPTURE && ends_capture(result)) {
        captures_in_progress--;
        trace_gate_release();
    } else if (role == INSTANTIATE && !result) {
        graph_made(*(void **)pointer_at(data, 0));
    } else if (role == CHANGE_GRAPH) {
        graph_changed(pointer_at(data, 0));
    } else if (role == UNLOAD) {
        functions_forget();
    } else if (role == END_CONTEXT) {
        functions_forget();
        contexts_forget();
        graphs_forget();
    }
}

static void leave(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    int result = *data->result;
    if (role == POLL_EVENT || role == POLL_STREAM) {
        note_poll(open, data, result);
        return;
    }
    if (role == KEEPS_CUPTI)
        return;
    if (role <= LAST_COMMAND) {
        if (!result && open->stream)
            command_leave(open, data);
    } else {
        leave_other(open, data);
    }
    if (open->holds_gate)
        trace_gate_release();
    /* Destructors call into a driver that has shut down, and mean nothing by it. */
    if (result == RESULT_DEINITIALIZED)
        open->call.record->op = OP_EMPTY;
    call_end(&open->call, result);
    if (open->issued)
        STORE_RELAXED(open->issued->end, open->call.record->end);
}

/* We were attached in the middle of it, too late to be told of its return. */
COLD static void end_first_init(void) {
    struct record *attach = this_thread.last_call;
    if (attach && attach->op == op_attach() && !this_thread.depth)
        attach->end = this_thread.last_return = now();
}

__attribute__((hot, flatten)) void calls_on_callback(void *unused, int domain, uint32_t id,
                                                     const void *argument) {
    (void)unused;
    const struct callback *data = argument;
    struct cuda_call *open = &open_call;
    if (domain == DOMAIN_RESOURCE && id == RESOURCE_INIT_FINISHED)
        end_first_init();
    if (domain == DOMAIN_RESOURCE && id == RESOURCE_MODULE_LOADED)
        cubin_note(((const struct module_callback *)argument)->module);
    if (domain != DOMAIN_DRIVER || id >= MAX_CALLBACKS || !by_callback[id].function)
        return;
    int saved = errno;
    const struct function *function = by_callback[id].function;
    if (data->site == SITE_ENTER) {
        /* With a depth, it is we or another API's driver that call. */
        if (!open->function && !this_thread.depth && callback_is_heeded(id)) {
            if (function->role < PLAIN || function->role > NEW_CONTEXT)
                teardown_note_bypass();
            enter(open, function, by_callback[id].per_thread, data);
        }
        if (open->function == function && !open->callback) {
            open->callback = id;
            if (open->stream && function->role <= LAST_WORK)
                command_is_heard(open, data);
        } else if (open->function) {
            open->inner_calls += id == open->callback;
        }
    } else if (!open->function) { /* one of ours, or it began before a wake */
        teardown_if_asked();
    } else if (id == open->callback && open->inner_calls) {
        open->inner_calls--;
    } else if (id == open->callback) {
        leave(open, data);
        open->function = NULL;
    }
    errno = saved;
}

__attribute__((hot, flatten)) bool calls_enter(const struct function *function, bool per_thread,
                                               struct callback *data) {
    if (open_call.function || this_thread.depth)
        return false;
    /* CUPTI would report its command as that of no call, and it would be counted twice. */
    if (function->role <= LAST_WORK && !is_known_to_cupti[function - driver_functions]) {
        teardown_forbid("calls a function that is newer than its CUPTI");
        trace_gate_need_cupti();
        return false;
    }
    int saved = errno;
    nvidia.cuCtxGetCurrent(&data->context);
    teardown_call_begins(function->role <= LAST_WORK ? data->context : NULL);
    enter(&open_call, function, per_thread, data);
    errno = saved;
    return true;
}

__attribute__((hot, flatten)) void calls_leave(const struct callback *data) {
    int saved = errno;
    if (open_call.function) /* or CUPTI has seen it out */
        leave(&open_call, data);
    open_call.function = NULL;
    teardown_call_ends();
    errno = saved;
}
