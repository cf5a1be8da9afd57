#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "simulator.h"

#define LATENCY 4000
#define CALL_TIME 2500
#define MEMORY (8ul << 30)
#define DEVICE_BASE (1ul << 60)
#define MOST_NODES 512

struct CUstream_st {
    uint64_t free_at;
    CUgraph capture;
    CUcontext context;
    bool is_destroyed;
};
struct CUctx_st {
    _Atomic uint64_t free_at;
};
struct CUevent_st {
    uint64_t done_at;
};
struct CUgraph_st {
    unsigned count;
    uint32_t last_traced, teardowns;
    struct command nodes[MOST_NODES];
};

struct tracer tracer;
static struct CUstream_st default_stream;
static _Thread_local CUcontext context;
static _Atomic uint64_t allocations;
static _Atomic unsigned last_fill;
static char *pinned, *pinned_end;
static _Atomic uint32_t correlations, teardowns;
static _Thread_local uint32_t correlation;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define TRACED(name, symbol, body, ...)                                                            \
    name##_params parameters = {__VA_ARGS__};                                                      \
    REPORTED(name, &parameters, symbol, body)
#define REPORTED(name, parameters, symbol, body)                                                   \
    CUresult result = CUDA_SUCCESS;                                                                \
    CUpti_CallbackData data = {CUPTI_API_ENTER, #name, parameters, &result, symbol, context};      \
    if (!tracer.keeps_correlation || !tracer.keeps_correlation())                                  \
        correlation = correlations += 3;                                                           \
    data.correlationId = correlation;                                                              \
    if (tracer.on_call)                                                                            \
        tracer.on_call(CUPTI_DRIVER_TRACE_CBID_##name, &data);                                     \
    body;                                                                                          \
    data.callbackSite = CUPTI_API_EXIT;                                                            \
    if (tracer.on_call)                                                                            \
        tracer.on_call(CUPTI_DRIVER_TRACE_CBID_##name, &data);                                     \
    return result

static void spin_until(uint64_t time) {
    while (now() < time)
        ;
}

static CUstream real(CUstream stream) { return stream ? stream : &default_stream; }

/* Returns when it begins. */
static uint64_t occupy(CUstream stream, uint64_t duration) {
    pthread_mutex_lock(&lock);
    uint64_t start = now() + LATENCY > stream->free_at ? now() + LATENCY : stream->free_at;
    stream->free_at = start + duration;
    CUcontext owner = stream->context ? stream->context : context;
    owner->free_at = stream->free_at > owner->free_at ? stream->free_at : owner->free_at;
    pthread_mutex_unlock(&lock);
    return start;
}

static void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    abort();
}

static bool is_idle(CUstream stream) {
    if (stream->is_destroyed || stream->capture)
        fail("a stream was asked that may not be");
    pthread_mutex_lock(&lock);
    bool is = now() >= stream->free_at;
    pthread_mutex_unlock(&lock);
    return is;
}

void forget_tracer(void) {
    if (now() < context->free_at)
        fail("CUPTI was torn down on a busy device");
    correlations = 0;
    teardowns++;
}

static void run(CUstream stream, struct command command) {
    if (stream->capture) {
        stream->capture->nodes[stream->capture->count++] = command;
        return;
    }
    command.start = occupy(stream, command.duration);
    command.correlation = correlation;
    if (tracer.on_command)
        tracer.on_command(&command);
}

static CUresult launch(CUfunction kernel, unsigned grid, unsigned block, CUstream stream,
                       void **arguments) {
    if (block > 1024)
        return CUDA_ERROR_INVALID_VALUE;
    /* As if its thread lost the core, before the command is issued and again after. */
    uint64_t length = *(uint64_t *)arguments[0],
             stall = strcmp((char *)kernel, "stalls") ? 0 : length;
    spin_until(now() + CALL_TIME + stall);
    run(real(stream), (struct command){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, (char *)kernel, grid,
                                       block, .duration = length - stall + 1000});
    spin_until(stall ? now() + stall : 0);
    return CUDA_SUCCESS;
}

static CUmemorytype type_of(CUdeviceptr address) {
    bool is_pinned = (char *)address >= pinned && (char *)address < pinned_end;
    return address >= DEVICE_BASE ? CU_MEMORYTYPE_DEVICE : is_pinned ? CU_MEMORYTYPE_HOST : 0;
}

/* 50 GB/s, and a tenth of that with the caller waiting where the host's side is pageable. */
static void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream, bool waits) {
    bool is_pageable = !type_of(to) || !type_of(from);
    uint8_t direction = from < DEVICE_BASE ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                        : to < DEVICE_BASE ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                                           : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
    run(stream, (struct command){CUPTI_ACTIVITY_KIND_MEMCPY, .direction = direction, .bytes = bytes,
                                 .duration = 2000 + bytes / (is_pageable ? 5 : 50)});
    if (direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH && getenv("TEST_CUDA_FILLS"))
        for (size_t i = 0; i < bytes / sizeof last_fill; i++)
            ((unsigned *)to)[i] = last_fill;
    if (waits || is_pageable)
        spin_until(stream->free_at + LATENCY);
}

CUresult cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH"), *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && *visible != '0')
        return CUDA_ERROR_NO_DEVICE;
    void *injected = path && !getenv("TEST_CUDA_ERROR") ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = injected ? dlsym(injected, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
    spin_until(now() + setting("TEST_CUDA_START", 0));
    if (tracer.on_started)
        tracer.on_started();
    return setting("TEST_CUDA_ERROR", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *version) {
    return *version = setting("TEST_CUDA_VERSION", 13000), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    return snprintf(name, size, "Test CUDA GPU%s", getenv("TEST_CUDA_MIG") ? " MIG" : ""),
           CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return *(long *)uuid = setting("TEST_CUDA_MIG", 0), CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { return *bytes = MEMORY, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 4
             : which == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK
                 ? 1024
                 : which == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID;
    return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext given) { return context = given, CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
    return *kernel = (CUfunction)strdup(name), CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    return *event = calloc(1, sizeof **event), CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    return *status = real(stream)->capture != NULL, CUDA_SUCCESS;
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **answers,
                                CUdeviceptr address) {
    return *(unsigned *)answers[0] = type_of(address), CUDA_SUCCESS;
}
CUresult cuArray3DCreate(CUarray *made, const CUDA_ARRAY3D_DESCRIPTOR *how) {
    return *made = memcpy(malloc(sizeof *how), how, sizeof *how), CUDA_SUCCESS;
}
CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR *how, CUarray array) {
    return memcpy(how, array, sizeof *how), CUDA_SUCCESS;
}
CUresult cuMemAllocManaged(CUdeviceptr *made, size_t bytes, unsigned flags) {
    return *made = DEVICE_BASE + MEMORY * allocations++, CUDA_SUCCESS;
}
/* Only its command is reported, as for a function that is newer than the recorder. */
CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
                           size_t height, CUstream stream) {
    correlation = correlations += 3;
    run(real(stream),
        (struct command){CUPTI_ACTIVITY_KIND_MEMSET, .bytes = width * height, .duration = 2000});
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *made, CUdevice device) {
    TRACED(cuDevicePrimaryCtxRetain, NULL, *made = calloc(1, sizeof **made), made, device);
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRACED(cuModuleLoadData, NULL, spin_until(now() + 5000000), module, image);
}
static uint64_t first_live_block;
CUresult cuCtxGetCurrent(CUcontext *current) { return *current = context, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    return first_live_block = allocations, CUDA_SUCCESS;
}
CUresult cuMemGetInfo(size_t *spare, size_t *total) {
    return *spare = *total = MEMORY, CUDA_SUCCESS;
}
CUresult cuPointerGetAttribute(void *id, CUpointer_attribute which, CUdeviceptr address) {
    uint64_t block = (address - DEVICE_BASE) / MEMORY;
    *(uint64_t *)id = block + 1;
    return block < first_live_block ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}
CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    *found = !strcmp(name, "cuMemAlloc")         ? (void *)cuMemAlloc
             : !strcmp(name, "cuLaunchKernel")   ? (void *)cuLaunchKernel
             : !strcmp(name, "cuMemFree")        ? (void *)cuMemFree
             : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress
                                                 : NULL;
    return CUDA_SUCCESS;
}
#undef cuGetProcAddress
CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags) {
    return cuGetProcAddress_v2(name, found, version, flags, NULL);
}

CUresult cuMemAlloc(CUdeviceptr *made, size_t bytes) {
    TRACED(cuMemAlloc_v2, NULL, spin_until(now() + setting("TEST_CUDA_ALLOCATE", 0));
           if (bytes > MEMORY) result = CUDA_ERROR_OUT_OF_MEMORY;
           else *made = DEVICE_BASE + MEMORY * allocations++, made, bytes);
}
CUresult cuMemFree(CUdeviceptr address) { TRACED(cuMemFree_v2, NULL, , address); }
CUresult cuMemAllocHost(void **made, size_t bytes) {
    TRACED(cuMemAllocHost_v2, NULL, pinned_end = (*made = pinned = malloc(bytes)) + bytes, made,
           bytes);
}
CUresult cuStreamCreate(CUstream *made, unsigned flags) {
    TRACED(cuStreamCreate, NULL, (*made = calloc(1, sizeof **made))->context = context, made,
           flags);
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                        void **arguments, void **extra) {
    TRACED(cuLaunchKernel, (char *)kernel, result = launch(kernel, x, block_x, stream, arguments),
           kernel, x, y, z, block_x, block_y, block_z, shared, stream, arguments, extra);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *how, CUfunction kernel, void **arguments,
                          void **extra) {
    TRACED(cuLaunchKernelEx, (char *)kernel,
           launch(kernel, how->gridDimX, how->blockDimX, how->hStream, arguments), how, kernel,
           arguments, extra);
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    TRACED(cuMemcpyAsync, NULL, copy(to, from, bytes, real(stream), false), to, from, bytes,
           stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    TRACED(cuMemcpyHtoDAsync_v2, NULL, copy(to, (CUdeviceptr)from, bytes, real(stream), false), to,
           from, bytes, stream);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    TRACED(cuMemcpyDtoH_v2, NULL, copy((CUdeviceptr)to, from, bytes, real(NULL), true), to, from,
           bytes);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    last_fill = value;
    struct command fill = {CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 4 * count, .duration = 2000};
    TRACED(cuMemsetD32Async, NULL, run(real(stream), fill), to, value, count, stream);
}

/* The recorder must take the sizes of these from their parameters, so their commands have none. */
static void move(CUstream stream, CUpti_ActivityKind kind, size_t parts) {
    while (parts--)
        run(real(stream), (struct command){kind, .duration = 20000});
}
#define MOVES(name, kind, parts, stream, ...)                                                      \
    TRACED(name, NULL, move(stream, CUPTI_ACTIVITY_KIND_##kind, parts), __VA_ARGS__)

CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                            CUmemcpyAttributes *how, size_t *firsts, size_t hows, CUstream stream) {
    MOVES(cuMemcpyBatchAsync_v2, MEMCPY, count, stream, to, from, sizes, count, how, firsts, hows,
          stream);
}
CUresult cuMemcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP *copies,
                              unsigned long long flags, CUstream stream) {
    MOVES(cuMemcpy3DBatchAsync_v2, MEMCPY, count, stream, count, copies, flags, stream);
}
#if CUDA_VERSION >= 13020
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                                     CUmemcpyAttributes *how, CUstream stream) {
    MOVES(cuMemcpyWithAttributesAsync, MEMCPY, 1, stream, to, from, size, how, stream);
}
CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP *copy, unsigned long long flags,
                                       CUstream stream) {
    MOVES(cuMemcpy3DWithAttributesAsync, MEMCPY, 1, stream, copy, flags, stream);
}
#endif
CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *copy, CUstream stream) {
    MOVES(cuMemcpy3DPeerAsync, MEMCPY, 1, stream, copy, stream);
}
CUresult cuMemsetD2D16Async(CUdeviceptr to, size_t pitch, unsigned short value, size_t width,
                            size_t height, CUstream stream) {
    MOVES(cuMemsetD2D16Async, MEMSET, 1, stream, to, pitch, value, width, height, stream);
}
CUresult cuMemsetD2D32(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height) {
    MOVES(cuMemsetD2D32_v2, MEMSET, 1, NULL, to, pitch, value, width, height);
}
CUresult cuMemcpyHtoA(CUarray to, size_t offset, const void *from, size_t size) {
    MOVES(cuMemcpyHtoA_v2, MEMCPY, 1, NULL, to, offset, from, size);
}
CUresult cuMemcpyAtoA(CUarray to, size_t offset, CUarray from, size_t from_offset, size_t size) {
    MOVES(cuMemcpyAtoA_v2, MEMCPY, 1, NULL, to, offset, from, from_offset, size);
}
CUresult cuMemcpyAtoH(void *to, CUarray from, size_t offset, size_t size) {
    TRACED(cuMemcpyAtoH_v2, NULL, copy((CUdeviceptr)to, DEVICE_BASE, 0, real(NULL), true), to, from,
           offset, size);
}
CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUmemLocation to, unsigned flags,
                            CUstream stream) {
    MOVES(cuMemPrefetchAsync_v2, UNIFIED_MEMORY_COUNTER, 1, stream, address, size, to, flags,
          stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
    TRACED(cuStreamSynchronize, NULL, spin_until(real(stream)->free_at + LATENCY), stream);
}
CUresult cuStreamQuery(CUstream stream) {
    TRACED(cuStreamQuery, NULL, if (!is_idle(real(stream))) result = CUDA_ERROR_NOT_READY, stream);
}
CUresult cuStreamDestroy(CUstream stream) {
    TRACED(cuStreamDestroy_v2, NULL, stream->is_destroyed = true, stream);
}
CUresult cuCtxSynchronize(void) {
    REPORTED(cuCtxSynchronize, NULL, NULL, spin_until(context->free_at + LATENCY));
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    TRACED(cuEventRecord, NULL, event->done_at = real(stream)->free_at, event, stream);
}
CUresult cuEventSynchronize(CUevent event) {
    TRACED(cuEventSynchronize, NULL, spin_until(event->done_at + LATENCY), event);
}
CUresult cuEventQuery(CUevent event) {
    TRACED(cuEventQuery, NULL, if (now() < event->done_at) result = CUDA_ERROR_NOT_READY, event);
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    uint64_t *free_at = &real(stream)->free_at;
    TRACED(cuStreamWaitEvent, NULL, if (event->done_at > *free_at) *free_at = event->done_at,
           stream, event, flags);
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    TRACED(cuStreamBeginCapture_v2, NULL, stream->capture = calloc(1, sizeof *stream->capture),
           stream, mode);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    TRACED(cuStreamEndCapture, NULL, (*graph = stream->capture, stream->capture = NULL), stream,
           graph);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    TRACED(cuGraphInstantiateWithFlags, NULL, *made = (CUgraphExec)graph, made, graph, flags);
}

/* It takes any graph, so that a test can change the count of nodes too. */
CUresult cuGraphExecUpdate(CUgraphExec made, CUgraph graph, CUgraphExecUpdateResultInfo *info) {
    TRACED(cuGraphExecUpdate_v2, NULL, *(CUgraph)made = *graph, made, graph, info);
}
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *made, CUgraph graph, CUcontext in,
                                        unsigned value, unsigned flags) {
    TRACED(cuGraphConditionalHandleCreate, NULL, , made, graph, in, value, flags);
}
/* Unreported, as when a kernel turns one of its graph's nodes off. */
CUresult cuGraphDestroyNode(CUgraphNode graph) { return ((CUgraph)graph)->count--, CUDA_SUCCESS; }
/* In a graph, a pause of as many nanoseconds as `data` says. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    return run(stream, (struct command){.duration = (uintptr_t)data}), CUDA_SUCCESS;
}

static void run_graph(CUgraph graph, CUstream stream) {
    bool by_node = tracer.traces_nodes && tracer.traces_nodes();
    uint64_t gap = by_node ? setting("TEST_CUPTI_NODE_GAP", 0) : 0;
    uint64_t duration = 0;
    for (unsigned i = 0; i < graph->count; i++)
        duration += gap + graph->nodes[i].duration;
    uint64_t time = occupy(stream, duration);
    for (unsigned i = 0; by_node && i < graph->count; i++) {
        struct command node = graph->nodes[i];
        node.node = i + 1, node.correlation = correlation, node.start = time + gap;
        time = node.start + node.duration;
        tracer.on_command(&node);
    }
    if (graph->last_traced && graph->teardowns != teardowns)
        fail("a graph wrote to the memory of a CUPTI that is gone");
    if (by_node)
        graph->last_traced = correlation, graph->teardowns = teardowns;
    else if (graph->last_traced) /* as on an H100 */
        tracer.overwrite_ends(graph->last_traced, time);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    TRACED(cuGraphLaunch, NULL, run_graph((CUgraph)graph, real(stream)), graph, stream);
}
