/* CUPTI times all commands or none, so it is switched on for windows that fit a budget. */
#pragma once

#include <stdbool.h>

#include "core/pace.h"

/* Opens the first, and returns CUPTI's result. */
int windows_start(void);
/* For a command about to be issued: 0, or FLAG_TIMED with or without FLAG_CHOSEN. */
uint8_t windows_decide(struct pace *pace, uint64_t time);
void windows_keep_open(void);
void windows_stop(void);
bool windows_have_gaps(void);
/* Counts openings and closings. It is odd whenever CUPTI may be tracing. */
uint32_t windows_switches(void);
