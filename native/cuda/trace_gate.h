/* CUPTI times all commands or none, so it is switched on for windows that fit a budget. */
#pragma once

#include "core/timing_stats.h"

#define PATIENCE_WITH_CUPTI (2 * SECONDS)

/* Opens a window, and returns CUPTI's result. The gate is asleep at first. */
int trace_gate_wake(void);
void trace_gate_sleep(void);
/* For a command about to be issued: 0, or FLAG_TIMED with or without FLAG_CHOSEN. */
uint8_t trace_gate_decide(struct timing_stats *stats, uint64_t time);
/* For a replay of a graph whose nodes are known. True if tracing it is paid for. */
bool trace_gate_decide_replay(uint32_t nodes, uint64_t time, bool may_shut);
/* From one to the other a window is open. */
void trace_gate_hold(void);
void trace_gate_release(void);
/* For whenever the job is awake. */
void trace_gate_keep_open(void);
void trace_gate_stop(void);

/* Calls `tear_down` under the gate's lock, if it is closed and CUPTI is not needed. If that
 * succeeds, no fair window opens until CUPTI is restored, and any other window restores it. */
void trace_gate_tear_down(bool (*tear_down)(void), bool (*restore)(void), uint64_t time);
bool trace_gate_is_torn_down(void);
void trace_gate_restore_cupti(void);
/* Restores it, and keeps it for a while. */
void trace_gate_need_cupti(void);

bool trace_gate_has_gaps(void);
/* Counts openings and closings. It is odd whenever CUPTI may be tracing. */
uint32_t trace_gate_switches(void);

/* A capture is a delicate state of the driver, so the timer keeps out of it. */
extern _Atomic int captures_in_progress;
