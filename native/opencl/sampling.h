/* Decides which commands get a profiling event. docs/how-it-works.md gives the reasons. */
#pragma once

#include "core/thread.h"

/* What is known of how long one sort of command takes. */
struct pace {
    atomic_bool measured;
    _Atomic uint32_t long_for;    /* falls by one with each short run */
    _Atomic int32_t mean, spread; /* running averages over short runs, in nanoseconds */
};

/* 0, or FLAG_TIMED with or without FLAG_CHOSEN. */
uint8_t sampling_decide(struct thread *thread, struct pace *pace, uint64_t time);
void sampling_learn(struct pace *pace, uint64_t duration);
