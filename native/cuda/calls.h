/* Records the program's calls. A wrapper tells us of one on its way in and on its way out, or CUPTI
 * does, or both. */
#pragma once

#include "call.h"

/* For the cuInit during which we are attached. */
uint8_t op_attach(void);
on_callback calls_on_callback;
/* Returns how many functions CUPTI will report. */
unsigned calls_start(void);

/* For a wrapper, which gives the parameters and later the result. False if the call is ignored. */
bool calls_enter(const struct function *function, bool per_thread, struct callback *data);
void calls_leave(const struct callback *data);
