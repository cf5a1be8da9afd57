/* Turns what CUPTI saw on the device into records. */
#pragma once

#include "core/call.h"
#include "core/timing_stats.h"
#include "graphs.h"
#include "streams.h"

/* A call whose command CUPTI may report on later. */
struct issued {
    uint32_t slot, thread;
    uint16_t site;
    bool is_graph, is_launch; /* a launch's `stats` are its config's */
    struct replay replay;
    _Atomic uint32_t first_transfer; /* the slot of a whole replay's, or 0 */
    uint32_t timed_nodes;
    struct stream *stream;
    _Atomic(struct timing_stats *) stats;
    uint64_t start;
    _Atomic uint64_t end;
    uint64_t began, ended; /* on the device */
};

/* For a wake. CUPTI may report on calls that were under way and unheard, and those are ignored. */
void activity_restart(void);
/* The same after a teardown, which lets CUPTI number calls anew. */
void activity_renumber(void);
void activity_note_heard(uint32_t correlation);
/* For a call that is itself the command. A window may open during it, and CUPTI may then report
 * on it before it returns and is expected. */
void activity_note_counted(uint32_t correlation);
/* The place is reused 65,536 traced commands later. */
struct issued *activity_expect(const struct call *call, uint32_t correlation, struct stream *stream,
                               const struct replay *replay);
uint8_t op_of_node(enum node_kind kind);
void activity_read(uint8_t *buffer, size_t used);
