/* A CUDA driver and a CUPTI with known timing, built from NVIDIA's headers. Nothing is computed: a
 * kernel lasts as many nanoseconds as its first argument says.
 *
 * TEST_CUDA_VERSION   the driver's, 13000 by default
 * TEST_CUDA_ERROR     what cuInit fails with
 * TEST_CUDA_MIG       makes the device this instance of a GPU
 * TEST_CUDA_START     nanoseconds that cuInit goes on for after its injection
 * TEST_CUDA_FILLS     a copy to the host brings the word that was last filled in
 * TEST_CUDA_ALLOCATE  nanoseconds that cuMemAlloc takes
 * TEST_CUPTI_VERSION  as cuptiGetVersion gives it
 * TEST_CUPTI_TAKEN    another profiler has subscribed
 * TEST_CUPTI_ONCE     another takes its place after a teardown
 * TEST_CUPTI_NODE_GAP nanoseconds that tracing puts before each of a graph's nodes
 * TEST_CUPTI_LOG      a file that gets a line for each flush, and each switch of a callback or of tracing
 * TEST_CUPTI_SKEW     nanoseconds by which the device's times are off */
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

struct command {
    CUpti_ActivityKind kind;
    const char *name;
    unsigned grid, block;
    uint8_t direction;
    uint64_t bytes, duration, start, node;
    uint32_t correlation;
};

extern struct tracer {
    void (*on_call)(CUpti_CallbackId id, const CUpti_CallbackData *data);
    void (*on_started)(void);
    void (*on_command)(const struct command *command);
    bool (*traces_nodes)(void);
    void (*overwrite_ends)(uint32_t correlation, uint64_t end);
    bool (*keeps_correlation)(void);
} tracer;
/* Aborts where a real driver could hang or fault. */
void forget_tracer(void);

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

static inline long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

#if CUDA_VERSION >= 13020
#define NEWEST(X) X(cuMemcpyWithAttributesAsync) X(cuMemcpy3DWithAttributesAsync)
#else
#define NEWEST(X)
#endif
#define RARER_MOVES(X)                                                                             \
    X(cuMemcpyBatchAsync_v2)                                                                       \
    X(cuMemcpy3DBatchAsync_v2)                                                                     \
    X(cuMemcpy3DPeerAsync) X(cuMemsetD2D16Async) X(cuMemsetD2D32_v2) X(cuMemcpyHtoA_v2)            \
        X(cuMemcpyAtoA_v2) X(cuMemcpyAtoH_v2) X(cuMemPrefetchAsync_v2) NEWEST(X)
#define SIMULATED(X)                                                                               \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuModuleLoadData)                                                                            \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuMemAllocHost_v2)                                                                           \
    X(cuStreamCreate) X(cuLaunchKernel) X(cuLaunchKernelEx) X(cuMemcpyAsync)                       \
        X(cuMemcpyHtoDAsync_v2) X(cuMemcpyDtoH_v2) X(cuMemsetD32Async) X(cuStreamSynchronize)      \
            X(cuCtxSynchronize) X(cuEventRecord) X(cuEventSynchronize) X(cuEventQuery)             \
                X(cuStreamWaitEvent) X(cuStreamBeginCapture_v2) X(cuStreamEndCapture)              \
                    X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphExecUpdate_v2) \
                        X(cuGraphConditionalHandleCreate) X(cuStreamQuery) X(cuStreamDestroy_v2)
