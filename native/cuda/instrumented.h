/* Which graphs would outlive a teardown. Tracing a graph's nodes instruments it, so that it writes
 * times to CUPTI's memory. cuptiFinalize undoes that only if the graph's last launch was traced.
 * Otherwise the graph is stranded: the memory goes, and the graph's next launch faults the GPU.
 * tests/cuda/stranding.c holds this rule to a real driver. */
#pragma once

#include "base/support.h"

enum tracing { UNTRACED, PERHAPS_TRACED, TRACED };

/* After a graph's launch or upload, and before its hold on the gate ends. */
void instrumented_note(const void *graph, enum tracing tracing);
void instrumented_forget(const void *graph);
/* After a teardown. */
void instrumented_forget_all(void);

bool is_instrumented(const void *graph);
bool any_was_instrumented(void);
bool any_is_stranded(void);
