#include "callbacks.h"

#include "nvidia.h"

static bool is_dormant;
static atomic_bool is_awake;
static struct {
    bool sleeps, is_on;
    atomic_uint holders;
} callbacks[MAX_CALLBACKS];

static bool turn(uint32_t id, bool on) {
    callbacks[id].is_on = on;
    return !nvidia.cuptiEnableCallback(on, nvidia.subscriber, DOMAIN_DRIVER, id);
}

void callbacks_start(bool dormant) {
    is_dormant = dormant;
    nvidia.cuptiEnableCallback(1, nvidia.subscriber, DOMAIN_RESOURCE, RESOURCE_INIT_FINISHED);
    nvidia.cuptiEnableCallback(1, nvidia.subscriber, DOMAIN_RESOURCE, RESOURCE_MODULE_LOADED);
}

void callbacks_restart(void) {
    callbacks_start(is_dormant);
    for (uint32_t id = 0; id < MAX_CALLBACKS; id++)
        if (callbacks[id].is_on)
            turn(id, true);
}

bool callbacks_add(uint32_t id, bool sleeps) {
    callbacks[id].sleeps = sleeps && is_dormant;
    return callbacks[id].sleeps || turn(id, true);
}

/* None is heeded until all are on, or a launch could be recorded and its wait missed. */
void callbacks_wake(void) {
    for (uint32_t id = 0; id < MAX_CALLBACKS; id++)
        if (callbacks[id].sleeps && !callbacks[id].is_on)
            turn(id, true);
    is_awake = true;
}

void callbacks_sleep(void) {
    is_awake = false;
    for (uint32_t id = 0; id < MAX_CALLBACKS; id++)
        if (callbacks[id].sleeps && callbacks[id].is_on && !callbacks[id].holders)
            turn(id, false);
}

/* In the opposite order to callbacks_sleep, so that one of the two sees the other. */
bool callback_hold(uint32_t id) {
    if (!is_dormant || !callbacks[id].sleeps)
        return true;
    callbacks[id].holders++;
    if (is_awake)
        return true;
    callbacks[id].holders--;
    return false;
}

void callback_release(uint32_t id) {
    if (is_dormant && callbacks[id].sleeps)
        callbacks[id].holders--;
}
