/* This process's files in the spool folder. Any failure stops the recording, never the program. */
#pragma once

#include <stdbool.h>

#include "record.h"

/* Names the files. Call it again in a forked child. */
bool spool_start(const char *folder);
const char *spool_name(void);
bool spool_is_running(void);
void spool_stop(int error);

/* Raw system calls: libc's are cancellation points. */
int spool_open(const char *extension, int flags);
void spool_close(int file);
bool spool_may_grow_to(uint64_t size);

/* A zeroed chunk whose disk space is reserved, or NULL. */
struct record *spool_map_chunk(uint32_t *first_slot);
void spool_count_unrecorded_launch(uint32_t device);
