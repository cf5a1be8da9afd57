/* Freed buffers, kept for each context until it is safe to use them again.
 *
 * Commands may still be using a buffer when it is freed. With one in-order queue, whatever uses it
 * next comes after them. With any other queues, it waits for a marker on each. A queue that
 * comes later starts with a barrier behind the work that relied on the old order. */
#pragma once

#include "opencl/functions.h"

struct buffer {
    cl_mem memory;
    cl_context context;
    cl_mem_flags flags;
    size_t size;
};

void pool_add_queue(const cl_icd_dispatch *table, cl_context context, cl_device_id device,
                    cl_command_queue queue);
/* Before the queue's last release. True if the pool will make that release. */
bool pool_remove_queue(cl_context context, cl_command_queue queue);
/* For a context whose commands can no longer be awaited or seen. NULL stands for all. */
void pool_close(cl_context context);

/* A buffer like `wanted`, or NULL after making room for a new one. */
cl_mem pool_take(const struct buffer *wanted);
/* False if the caller must release it. */
bool pool_keep(const struct buffer *buffer);
/* Gives every kept buffer back to its driver, and says whether there was one. */
bool pool_empty(void);

/* Of the buffers that the program holds. Kept ones yield to them. */
extern _Atomic uint64_t pool_bytes_in_use;
/* In a child, whose parent's threads may have been anywhere in here. */
void pool_forget_after_fork(void);
