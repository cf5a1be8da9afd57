#include "graph_calls.h"

#include <stdlib.h>

#include "core/journal.h"
#include "instrumented.h"
#include "teardown.h"
#include "trace_gate.h"

static bool instantiates(enum role role) {
    return role >= INSTANTIATE && role <= INSTANTIATE_WITH_PARAMS;
}

static uint64_t flags_of(enum role role, const struct callback *data) {
    const uint64_t *third = role == INSTANTIATE ? NULL : pointer_at(data, 16);
    return role == INSTANTIATE_WITH_PARAMS && third ? *third : (uintptr_t)third;
}

COLD void graph_call_enter(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    if (role == BEGIN_CAPTURE || instantiates(role)) {
        /* CUPTI prepares for a graph's nodes as it is made. */
        trace_gate_need_cupti();
        graphs_hold_gate();
        open->holds_gate = role != BEGIN_CAPTURE;
        captures_in_progress += role == BEGIN_CAPTURE;
    } else if (role == UPLOAD_GRAPH) {
        open->switches = trace_gate_switches();
    } else if (role == END_GRAPH) { /* now, since another thread may get its address at once */
        instrumented_forget(pointer_at(data, 0));
    } else if (role == NEW_CONDITION) {
        teardown_forbid("has a graph with a conditional node");
        graphs_keep_to_nodes();
        /* CUPTI sees one pass of a loop whose graph was made while it was not tracing. */
        if (getenv(VARIABLE_DORMANT))
            journal_note("miscount", "api", "cuda");
    }
}

/* A capture that was spoiled ends too. */
static bool ends_capture(int result) {
    return captures_in_progress > 0 &&
           (!result || result == RESULT_CAPTURE_SPOILED || result == RESULT_CAPTURE_UNJOINED);
}

static enum tracing tracing_of(const struct cuda_call *open, int result) {
    if (open->is_surely_traced && !result)
        return TRACED;
    bool is_known = open->function->role == UPLOAD_GRAPH || open->stream;
    return is_known && !trace_gate_was_open_since(open->switches) ? UNTRACED : PERHAPS_TRACED;
}

static void note_made(const void *graph, uint64_t flags) {
    graph_made(graph);
    if (flags & INSTANTIATE_UPLOADS)
        instrumented_note(graph, PERHAPS_TRACED);
    if (flags & INSTANTIATE_FOR_DEVICE)
        teardown_forbid("has a graph that a kernel may launch");
}

NOINLINE void graph_call_leave(const struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    int result = *data->result;
    if (role == GRAPH || role == UPLOAD_GRAPH) {
        instrumented_note(pointer_at(data, 0), tracing_of(open, result));
    } else if (role == BEGIN_CAPTURE ? result : role == END_CAPTURE && ends_capture(result)) {
        captures_in_progress--;
        trace_gate_release();
    } else if (instantiates(role) && !result) {
        note_made(*(void **)pointer_at(data, 0), flags_of(role, data));
    } else if (role == CHANGE_GRAPH) {
        graph_changed(pointer_at(data, 0));
    } else if (role == END_GRAPH && result) {
        instrumented_note(pointer_at(data, 0), PERHAPS_TRACED);
    }
}
