/* CUPTI slows every launch by being attached, and only cuptiFinalize ends that. So between trace
 * windows it is torn down, and the wrappers alone record the calls. */
#pragma once

#include "base/support.h"

/* Whether this process is to get wrappers. */
bool teardown_is_wanted(void);
/* Once CUPTI is attached. `at_exit` must run before CUPTI's own handlers. */
void teardown_start(void (*at_exit)(void));
/* Whether the wrappers are to record. */
extern atomic_bool teardown_is_on;
/* For good. The next command restores CUPTI. `reason` completes "the program ...". */
void teardown_forbid(const char *reason);
bool teardown_is_allowed(void);
/* For a call that CUPTI reports, and that passed the wrappers by. */
void teardown_note_bypass(void);
/* For the timer. */
void teardown_watch_libraries(void);
/* After either, CUPTI stays as it is. The first also ends the wrappers' records. */
void teardown_stop(void);
void teardown_at_exit(void);

/* Around a wrapped call. Given a command's context, it may tear CUPTI down or restore it. */
void teardown_call_begins(const void *context);
void teardown_call_ends(void);
/* For the way out of a call of our own: the one place where NVIDIA says that it is safe. */
void teardown_if_asked(void);
