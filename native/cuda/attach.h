#pragma once

/* For a function of CUPTI's that the program looks up. CUPTI serves one client, and the
 * program's own profiler comes first. Returns what is to stand for it, or NULL. */
void *cuda_wrap_cupti(const char *name, void *address);
/* What a program that is not recorded runs as CUDA starts. The output check sets its own. */
extern void (*cuda_attach_unrecorded)(void);
