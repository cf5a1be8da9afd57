/* The driver's and CUPTI's entry points, found at run time. */
#pragma once

#include <stdbool.h>

#include "abi.h"

typedef void on_callback(void *, int domain, uint32_t id, const void *data);
typedef void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void on_buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                              size_t used);

#define DRIVER_ENTRIES(X)                                                                          \
    X(cuArray3DGetDescriptor_v2, struct array_descriptor *, const void *)                          \
    X(cuCtxGetCurrent, void **)                                                                    \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGetName, char *, int, int)                                                           \
    X(cuDeviceGetUuid_v2, void *, int)                                                             \
    X(cuDeviceGetAttribute, int *, int, int)                                                       \
    X(cuDeviceTotalMem_v2, size_t *, int)                                                          \
    X(cuPointerGetAttributes, unsigned, int *, void **, const void *)                              \
    X(cuStreamIsCapturing, void *, int *)                                                          \
    X(cuStreamQuery, void *)

#define CUPTI_ENTRIES(X)                                                                           \
    X(cuptiGetVersion, uint32_t *)                                                                 \
    X(cuptiGetResultString, int, const char **)                                                    \
    X(cuptiSubscribe, void **, on_callback *, void *)                                              \
    X(cuptiUnsubscribe, void *)                                                                    \
    X(cuptiFinalize, void)                                                                         \
    X(cuptiGetCallbackName, int, uint32_t, const char **)                                          \
    X(cuptiEnableCallback, uint32_t, void *, int, uint32_t)                                        \
    X(cuptiActivityRegisterTimestampCallback, uint64_t (*)(void))                                  \
    X(cuptiActivityRegisterCallbacks, on_buffer_wanted *, on_buffer_filled *)                      \
    X(cuptiActivityEnable, int)                                                                    \
    X(cuptiActivityDisable, int)                                                                   \
    X(cuptiActivityFlushAll, uint32_t)                                                             \
    X(cuptiActivityGetNextRecord, uint8_t *, size_t, void **)

extern struct nvidia {
#define X(name, ...) int (*name)(__VA_ARGS__);
    DRIVER_ENTRIES(X)
    CUPTI_ENTRIES(X)
#undef X
    void *subscriber; /* NULL while CUPTI is not attached */
    const char *driver_path;
    uint32_t cupti_version;
    bool is_late;      /* CUPTI came after the program had begun to use CUDA */
    char refusal[512]; /* why it cannot be recorded */
} nvidia;

/* Subscribes to the first CUPTI that will have us. False, with the reason, if none does. */
bool nvidia_subscribe(on_callback *callback);
/* To the same one, after a teardown. */
bool nvidia_subscribe_again(void);
void nvidia_explain(const char *what, int result);
bool nvidia_has_loaded(const char *part_of_path);
/* The CUPTI that the program has loaded, or NULL. */
void *nvidia_loaded_cupti(void);
/* Whether this callback is that of the driver's `function`, and of its per-thread form. */
bool nvidia_is_callback_of(const char *callback, const char *function, bool *per_thread);
