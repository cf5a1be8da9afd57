#include "callbacks.h"

#include "nvidia.h"

static atomic_bool are_awake;
static struct {
    bool sleeps, is_on;
} callbacks[MAX_CALLBACKS];

static bool turn_on(uint32_t id) {
    callbacks[id].is_on = true;
    return !nvidia.cuptiEnableCallback(1, nvidia.subscriber, DOMAIN_DRIVER, id);
}

void callbacks_start(void) {
    nvidia.cuptiEnableCallback(1, nvidia.subscriber, DOMAIN_RESOURCE, RESOURCE_INIT_FINISHED);
    nvidia.cuptiEnableCallback(1, nvidia.subscriber, DOMAIN_RESOURCE, RESOURCE_MODULE_LOADED);
}

void callbacks_restart(void) {
    callbacks_start();
    for (uint32_t id = 0; id < MAX_CALLBACKS; id++)
        if (callbacks[id].is_on)
            turn_on(id);
}

bool callbacks_add(uint32_t id, bool sleeps) {
    callbacks[id].sleeps = sleeps;
    return turn_on(id);
}

void callbacks_set_awake(bool is_awake) { are_awake = is_awake; }

bool callback_is_heeded(uint32_t id) { return are_awake || !callbacks[id].sleeps; }
