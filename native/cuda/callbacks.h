/* Which of the driver's functions CUPTI calls back for. None is ever turned off: a thread that was
 * in such a call keeps its correlation for good, and no later command of its can be told apart. */
#pragma once

#include "base/support.h"

#define MAX_CALLBACKS 2048

void callbacks_start(void);
/* For a new subscriber. */
void callbacks_restart(void);
/* Turns one on. If it `sleeps`, it is heeded only while the job is awake. False if CUPTI refuses. */
bool callbacks_add(uint32_t id, bool sleeps);
/* Wake them only once all are on, or a launch could be recorded and its wait missed. */
void callbacks_set_awake(bool is_awake);
bool callback_is_heeded(uint32_t id);
