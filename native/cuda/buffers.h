/* Feeds CUPTI with buffers, and takes them back. */
#pragma once

#include "base/support.h"

#define FLUSH_EVERY (50 * MILLISECONDS)

/* Returns CUPTI's result. */
int buffers_start(void);
/* Takes back those whose commands have all ended. */
void buffers_flush(void);
/* If the program has XLA, only CUPTI gives buffers back from now on, once they are full. */
void buffers_look_for_xla(void);
/* For an idle device. Takes back all, and leaves CUPTI alone until the next start, or refuses. */
bool buffers_pause(void);
/* Takes back even those whose commands have not ended, for the last time. */
void buffers_finish(void);
