/* Which of the driver's functions CUPTI calls back for. A dormant job has the frequent ones on only
 * while it is awake. */
#pragma once

#include "base/support.h"

#define MAX_CALLBACKS 2048

void callbacks_start(bool is_dormant);
/* For a new subscriber. */
void callbacks_restart(void);
/* Turns one on, unless it `sleeps` and the job is dormant. False if CUPTI refuses. */
bool callbacks_add(uint32_t id, bool sleeps);
void callbacks_wake(void);
/* One that a call holds stays on, so repeat this while asleep. */
void callbacks_sleep(void);

/* A call that is recorded on its way in must be seen on its way out, so it holds its callback on.
 * False if it is to be ignored. */
bool callback_hold(uint32_t id);
void callback_release(uint32_t id);
