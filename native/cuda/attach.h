#pragma once

/* For a function of CUPTI's that the program looks up or calls. CUPTI serves one client, and the
 * program's own profiler comes first. */
void cuda_give_way_to(const char *name);
/* What a program that is not recorded runs as CUDA starts. The output check sets its own. */
extern void (*cuda_attach_unrecorded)(void);
