#pragma once

#include <stdbool.h>

/* Whether a build may read other files. In doubt it may. */
bool may_include_files(const char *source, const char *options);
