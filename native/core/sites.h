/* Call stacks, each written to the journal once and named by a small number after that. */
#pragma once

#include "clock.h"
#include "thread.h"

/* A stack costs up to 15 µs. Earning one in this time keeps the cost near 0.1%. */
#define SITE_PRICE (12 * MILLISECONDS)
/* A pause or a call this long is worth a stack in any case. */
#define SITE_IS_CHEAP_AFTER (2 * MILLISECONDS)
#define SITES_SAVED_UP 256

/* The calling thread's stack, or 0 once the table is full. */
uint16_t site_capture(void);

static inline bool site_is_affordable(struct thread *thread, uint64_t time) {
    if (time - thread->last_return > SITE_IS_CHEAP_AFTER)
        return true;
    int64_t credit = (int64_t)(time - thread->sites_paid_until) / (int64_t)SITE_PRICE;
    /* Short of credit, pick at random: the first call after a pause is not typical. */
    if (credit < 1 || (credit < 16 && thread_random(thread) % 32))
        return false;
    if (credit > SITES_SAVED_UP)
        thread->sites_paid_until = time - SITES_SAVED_UP * SITE_PRICE;
    thread->sites_paid_until += SITE_PRICE;
    return true;
}
