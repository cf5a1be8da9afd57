#pragma once

#include "drivers.h"

void platform_note(struct driver *driver, cl_platform_id platform, const char *library);
/* A small number from 1, described in the journal on first use. 0 if unknown. */
uint32_t device_id(struct driver *driver, cl_device_id device);
/* The context's first device. */
uint32_t device_of_context(struct driver *driver, cl_context context);
