#include "graphs.h"

#include <stdlib.h>

#include "core/handle_map.h"
#include "miscount.h"
#include "nvidia.h"
#include "trace_gate.h"

#define MAX_NODES (1 << 17)
/* Whole replays that are timed before any goes untraced, and at the start of each later sample. */
#define FIRST_TIMED 8
#define LATER_TIMED 2

struct graph {
    struct handle_node node;
    _Atomic uint32_t changes, replays;
    /* The profile holds for this version of the graph. */
    _Atomic uint32_t profiled_version;
    _Atomic(struct graph_profile *) profile;
    _Atomic uint32_t whole_version; /* the last of which a replay was recorded whole */
    _Atomic uint32_t measured_in_a_row;
    atomic_bool was_seen_made;

    /* The rest belongs to the reader of CUPTI's records. */
    struct replay sample, previous;
    struct node_list seen;
    uint64_t previous_signature;
    uint32_t samples, irregular_version, era; /* samples of this version */
    struct graph_profile *profiles;
};

static struct handle_map graphs;
static _Atomic uint32_t era = 1;
static atomic_bool keeps_to_nodes, were_replayed;

void graphs_forget(void) { era++; }

void graphs_keep_to_nodes(void) { keeps_to_nodes = true; }

bool graphs_were_replayed(void) { return were_replayed; }

void graphs_hold_gate(void) {
    if (keeps_to_nodes)
        trace_gate_keep_open();
    trace_gate_hold();
}

void graph_made(const void *handle) {
    struct graph *graph = handle_find_or_add(&graphs, handle, sizeof *graph);
    if (graph) {
        graph->was_seen_made = true;
        graph->changes++;
    }
}

void graph_changed(const void *handle) {
    struct graph *graph = handle_find(&graphs, handle);
    if (graph)
        graph->changes++;
}

/* Until it is traced again, a graph writes each replay's end times over those of the last that was
 * traced. So a measured replay is followed by one that is traced only to take those writes. */
struct replay graph_replay(const void *handle, uint32_t device, uint64_t time) {
    struct replay replay = {.is_measured = true, .needs_gate = true};
    STORE_RELAXED(were_replayed, true);
    struct graph *graph = handle_find_or_add(&graphs, handle, sizeof *graph);
    /* It may have a loop, of which CUPTI then reports one pass. */
    if (nvidia.is_late && !(graph && graph->was_seen_made))
        miscount_note();
    if (!graph || keeps_to_nodes)
        return replay;
    replay.graph = graph;
    replay.version = graph->changes + era;
    replay.number = ++graph->replays;
    struct graph_profile *profile =
        graph->profiled_version == replay.version ? graph->profile : NULL;
    uint32_t in_a_row = LOAD_RELAXED(graph->measured_in_a_row);
    if (profile && profile->device == device) {
        bool has_times = LOAD_RELAXED(profile->timed_whole) >= FIRST_TIMED;
        bool is_paid_for = trace_gate_decide_replay(profile->kernels + profile->transfer_count,
                                                    time, has_times && !in_a_row);
        replay.is_measured = is_paid_for || !has_times;
        replay.needs_gate = replay.is_measured || in_a_row;
        if (!is_paid_for || in_a_row < LATER_TIMED) { /* and the rest show the nodes */
            replay.whole = profile;
            STORE_RELAXED(graph->whole_version, replay.version);
        }
        if (replay.whole && !has_times)
            profile->timed_whole++;
    }
    STORE_RELAXED(graph->measured_in_a_row, replay.is_measured ? in_a_row + 1 : 0);
    return replay;
}

static void give_up(struct graph *graph, uint32_t version) {
    graph->irregular_version = version;
    if (graph->profiled_version == version)
        graph->profiled_version = 0;
    if (graph->whole_version == version)
        miscount_note();
}

static struct graph_profile *profile_of(struct graph *graph, uint64_t signature, uint32_t device) {
    if (graph->era != era)
        for (struct graph_profile *each = graph->profiles; each; each = each->next)
            profile_forget_times(each);
    graph->era = era;
    struct graph_profile *profile = graph->profiles;
    while (profile && (profile->signature != signature || profile->device != device))
        profile = profile->next;
    if (!profile && (profile = profile_new(&graph->seen, device))) {
        profile->next = graph->profiles;
        graph->profiles = profile;
    }
    return profile;
}

/* A version's first replay is slow, and may do more. From the second on, all must match. */
static void finish_sample(struct graph *graph, uint32_t device) {
    struct replay sample = graph->sample, previous = graph->previous;
    uint64_t signature = signature_of(&graph->seen), expected = graph->previous_signature;
    graph->previous = sample;
    graph->previous_signature = signature;
    graph->samples = sample.version == previous.version ? graph->samples + 1 : 1;
    if (graph->samples < 3 || sample.version == graph->irregular_version)
        return;
    struct graph_profile *profile =
        signature == expected ? profile_of(graph, signature, device) : NULL;
    if (!profile) {
        give_up(graph, sample.version);
        return;
    }
    if (sample.version != graph->changes + era) /* its times may be from before a sleep */
        return;
    profile_add_sample(profile, &graph->seen, sample.number - previous.number);
    bool suits = profile_suits_whole(profile, graph->profiled_version == sample.version) &&
                 profile_publish(profile);
    if (graph->profile != profile) {
        graph->profiled_version = 0;
        graph->profile = profile;
    }
    graph->profiled_version = suits ? sample.version : 0;
}

static bool append(struct node_list *list, const struct node *node) {
    if (list->count == list->capacity) {
        uint32_t more = list->capacity ? 2 * list->capacity : 16;
        struct node *grown = more <= MAX_NODES ? realloc(list->nodes, more * sizeof *grown) : NULL;
        if (!grown)
            return false;
        *list = (struct node_list){grown, list->count, more};
    }
    list->nodes[list->count++] = *node;
    return true;
}

/* A replay is known to be complete only once the next has begun. */
void graph_note_node(const struct replay *replay, uint32_t device, const struct node *node) {
    struct graph *graph = replay->graph;
    if (!graph)
        return;
    int32_t ahead = (int32_t)(replay->number - graph->sample.number);
    if (ahead > 0) {
        if (graph->seen.count)
            finish_sample(graph, device);
        graph->sample = *replay;
        graph->seen.count = 0;
    }
    if (ahead < 0 || (node->kind == AS_KERNEL && !node->config) || !append(&graph->seen, node))
        give_up(graph, replay->version);
}
