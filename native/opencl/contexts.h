#pragma once

#include "drivers.h"

/* `wrapper`, or this driver's own copy of it where the arguments may name no driver. */
void *wrapper_for(const struct driver *driver, void *wrapper);
