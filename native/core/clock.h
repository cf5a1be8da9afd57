#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECONDS UINT64_C(1000)
#define MILLISECONDS UINT64_C(1000000)
#define SECONDS UINT64_C(1000000000)

static inline uint64_t nanoseconds_of(const struct timespec *time) {
    return (uint64_t)time->tv_sec * SECONDS + (uint64_t)time->tv_nsec;
}

static inline uint64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return nanoseconds_of(&time);
}

static inline uint64_t now(void) { return read_clock(CLOCK_MONOTONIC); }
