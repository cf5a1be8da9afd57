/* The calls that put something on a stream. */
#pragma once

#include "call.h"

/* The handle that the program gave. */
void *command_stream(const struct function *function, const struct callback *data);
void command_enter(struct cuda_call *open, const struct callback *data);
/* Once CUPTI has given the call its number, which may be never. */
void command_is_heard(struct cuda_call *open, const struct callback *data);
/* For a call that succeeded. */
void command_leave(struct cuda_call *open, const struct callback *data);
