/* Stand in front of the driver's recorded functions, so that calls are seen without CUPTI.
 *
 * CUDA's runtime, shared or static, asks dlsym for cuGetProcAddress, and that for the rest. */
#pragma once

/* What to give `caller` for this name in this library, or NULL to leave it as it is. */
void *cuda_wrap(void *library, const char *name, const void *caller);
