#include "instrumented.h"

#include "core/handle_map.h"

#define STRANDED UINT32_MAX

struct mark {
    struct handle_node node;
    _Atomic uint32_t state; /* 0, STRANDED, or the attachment in which it was last traced */
};

static struct handle_map marks;
static _Atomic uint32_t attachment = 1, last_that_traced;
static _Atomic int stranded;

static void set(struct mark *mark, uint32_t state) {
    stranded += (state == STRANDED) - (atomic_exchange(&mark->state, state) == STRANDED);
}

bool is_instrumented(const void *graph) {
    const struct mark *mark = handle_find(&marks, graph);
    return mark && mark->state >= attachment;
}

void instrumented_note(const void *graph, enum tracing tracing) {
    if (!graph || (tracing == UNTRACED && !is_instrumented(graph)))
        return;
    last_that_traced = attachment;
    struct mark *mark = handle_find_or_add(&marks, graph, sizeof *mark);
    if (mark)
        set(mark, tracing == TRACED ? attachment : STRANDED);
    else
        stranded++; /* for good */
}

void instrumented_forget(const void *graph) {
    struct mark *mark = handle_find(&marks, graph);
    if (mark)
        set(mark, 0);
}

void instrumented_forget_all(void) { attachment++; }

bool any_was_instrumented(void) { return last_that_traced == attachment; }

bool any_is_stranded(void) { return stranded; }
