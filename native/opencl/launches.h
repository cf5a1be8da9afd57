#pragma once

#include "functions.h"

cl_int wrap_enqueue_command_buffer(cl_uint queue_count, cl_command_queue *queues, void *buffer,
                                   WAITS);
