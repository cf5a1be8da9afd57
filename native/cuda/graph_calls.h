/* The calls that capture, make, change and end graphs. Both functions ignore any other. */
#pragma once

#include "call.h"

void graph_call_enter(struct cuda_call *open, const struct callback *data);
/* For a replay too, even one that failed. */
void graph_call_leave(const struct cuda_call *open, const struct callback *data);
