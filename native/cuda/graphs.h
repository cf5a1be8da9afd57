/* Decides how each replay of a CUDA graph is traced. Tracing its nodes can double its time. So once
 * two replays have shown the same nodes, most are recorded whole, as one launch that stands for
 * them all, and only a sample is traced.
 *
 * CUPTI's own record of a whole graph is not used. It saves little more, and CUPTI 13.0 crashes
 * if it is on at the launch of a graph that was made while it was off. */
#pragma once

#include "graph_profile.h"

struct graph;

struct replay {
    struct graph *graph;
    const struct graph_profile *whole; /* or NULL, if each node gets a record */
    uint32_t version, number;
    bool is_measured;
    bool needs_gate; /* held open for it */
};

struct replay graph_replay(const void *handle, uint32_t device, uint64_t time);
/* After either, its nodes must be seen again. */
void graph_made(const void *handle);
void graph_changed(const void *handle);
void graphs_forget(void);
/* For good: where counts may differ between replays, or CUPTI may not bear a switch. */
void graphs_keep_to_nodes(void);
bool graphs_were_replayed(void);
/* For a graph that is being made or replayed: see trace_gate_hold. */
void graphs_hold_gate(void);

/* For each node that CUPTI reports of a measured replay. */
void graph_note_node(const struct replay *replay, uint32_t device, const struct node *node);
