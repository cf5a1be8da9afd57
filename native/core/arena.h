/* Memory that is never freed. Our notes then share a few pages, which a launch finds in the
 * cache, and the program's heap is left as it would be. */
#pragma once

#include <stddef.h>

/* Zeroed, or NULL. Call it under process_lock. */
void *arena_take(size_t size);
