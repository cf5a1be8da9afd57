/* On a profiling queue, NVIDIA's driver spends 6 µs on every event, the program's own included.
 * It still has OpenCL 1.0's clSetCommandQueueProperty, so there our flag is on only for the
 * commands that we time. That function is not thread-safe: it is called only while no other
 * thread is enqueueing. */
#pragma once

#include "drivers.h"

struct profiling_switch {
    cl_command_queue queue;
    atomic_bool usable, on;
    _Atomic uint32_t users;
};

void switch_start(struct profiling_switch *self, struct driver *driver, cl_command_queue queue,
                  bool flag_is_ours);
/* Brackets an enqueue. Returns whether profiling is on for it. */
bool switch_enter(struct profiling_switch *self, struct driver *driver, bool wanted);
void switch_leave(struct profiling_switch *self);
