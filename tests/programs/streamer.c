/* CUDA scenarios, on the driver's API alone. Those with a loop print its bounds and what they
 * measured. A flawed one is cured by a first argument of 1. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <sys/wait.h>

#include "scenarios.h"
#include "spinning.h"

#define MEGABYTES (1 << 20)

static CUcontext context;
static CUfunction kernel, long_kernel;
static CUstream stream;
static CUdeviceptr buffer;
static int blocks;
static double began;

static void load(void) {
    CUmodule module;
    CHECK(cuModuleLoadData(&module, assembly));
    CHECK(cuModuleGetFunction(&kernel, module, SPIN));
    CHECK(cuModuleGetFunction(&long_kernel, module, "long_spin"));
}

static __attribute__((noinline)) void launch_on(CUstream on, double duration) {
    unsigned long length = duration * 1e9;
    CHECK(cuLaunchKernel(kernel, blocks, 1, 1, 128, 1, 1, 0, on, (void *[]){&length}, NULL));
}

static void launch(double duration) { launch_on(stream, duration); }
static void finish(void) { CHECK(cuStreamSynchronize(stream)); }
static int is_cured(void) { return argument(0, 0) == 1; }
static int goes_on(void) { return seconds() < began + argument(1, 0.7); }

static void set_up(void) {
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuDeviceGetAttribute(&blocks, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuMemAlloc(&buffer, 16 * MEGABYTES));
    load();
    launch(0);
    finish();
    began = seconds();
}

static void tell(const char *name, double value) {
    finish();
    printf("{\"start\": %.9f, \"end\": %.9f, \"%s\": %f}\n", began, seconds(), name, value);
}

static CUgraphExec graph_of(int kernels, double duration) {
    CUgraph graph;
    CUgraphExec made;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < kernels; i++)
        launch(duration);
    CHECK(cuMemsetD32Async(buffer, 0, 25, stream));
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&made, graph, 0));
    return made;
}

static void *launch_a_hundred(void *unused) {
    CUstream own;
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&own, 0));
    for (int i = 0; i < 100; i++)
        launch_on(own, 1e-6);
    return unused;
}

static void *launch_for_a_while(void *count) {
    CUstream own;
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&own, 0));
    for (; goes_on(); ++*(long *)count)
        launch_on(own, 0);
    return NULL;
}

static void floods_from_threads(void) {
    set_up();
    pthread_t threads[4];
    long made[4] = {0}, total = 1;
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, launch_for_a_while, &made[i]);
    for (int i = 0; i < 4; total += made[i++])
        pthread_join(threads[i], NULL);
    CHECK(cuCtxSynchronize());
    tell("launches", total);
}

/* 1 + 400 + 1 + 10 × 7 launches. */
static void counts(void) {
    set_up();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, launch_a_hundred, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    if (!fork())
        exit(0);
    wait(NULL);
    void *length[] = {&(unsigned long){1000}}, *pinned;
    static char pageable[3000];
    CHECK(cuLaunchKernelEx(&(CUlaunchConfig){2, 1, 1, 64, 1, 1, 0, stream}, kernel, length, NULL));
    CHECK(!cuLaunchKernel(kernel, 1, 1, 1, 4096, 1, 1, 0, stream, length, NULL));
    CUgraphExec graph = graph_of(7, 1e-6);
    for (int i = 0; i < 10; i++)
        CHECK(cuGraphLaunch(graph, stream));
    CHECK(cuMemAllocHost(&pinned, 4096));
    CHECK(cuMemcpyAsync(buffer, (CUdeviceptr)pinned, 1000, stream));
    CHECK(cuMemcpyAsync((CUdeviceptr)pageable, buffer, 2000, stream));
    CHECK(cuMemcpyAsync(buffer + 8192, buffer, 4000, stream));
    CHECK(cuMemcpyHtoDAsync(buffer, pageable, 3000, stream));
    CHECK(cuMemcpyDtoH(pinned, buffer, 500));
    CHECK(cuMemsetD2D8Async(buffer, 512, 0, 8, 2, stream));
    CHECK(cuCtxSynchronize());
    CHECK(cuMemFree(buffer));
    puts("done");
}

static void between_kernels(const char *cause, void (*action)(void)) {
    set_up();
    double took = 0;
    while (goes_on()) {
        launch(0.005);
        finish();
        double start = seconds();
        action();
        took += seconds() - start;
    }
    tell(cause, took);
}

static void nap(void) { usleep(8000); }
static void toil(void) { work(0.008); }
static void sleeps(void) { between_kernels("host-wait", nap); }
static void computes(void) { between_kernels("host-compute", toil); }
static void reloads(void) { between_kernels("compile", load); }

static void sleeps_behind_kernel(void) {
    for (set_up(); goes_on(); finish())
        launch(0.02), nap();
    tell("host-wait", 0);
}

/* Its waits outlast a wake's first and last moments. */
static void waits_long(void) {
    for (set_up(); goes_on(); usleep(20000))
        launch(0.2), finish();
}

/* Only the simulator gives a new context for each request. */
static void waits_for_another_context(void) {
    CUcontext other;
    set_up();
    CHECK(cuDevicePrimaryCtxRetain(&other, 0));
    for (; goes_on(); finish()) {
        launch(0.02);
        CHECK(cuCtxSetCurrent(other) || cuCtxSynchronize() || cuCtxSetCurrent(context));
    }
}

static void reads_each_launch(void) {
    set_up();
    int count = 0, value;
    for (; goes_on(); count++) {
        launch(50e-6);
        CHECK(cuMemcpyAsync((CUdeviceptr)&value, buffer, sizeof value, stream));
    }
    tell("round-trips", seconds() - began - count * 51e-6);
}

/* Kernels of 4 µs, with more than that between their launches. A file called stop ends it. */
static void floods(void) {
    set_up();
    CUgraphExec graph = is_cured() ? graph_of(100, argument(2, 4e-6)) : NULL;
    int count = 0;
    for (; goes_on() && access("stop", F_OK); count += 100) {
        for (int i = 0; i < 100 && !graph; i++) {
            launch(4e-6);
            for (double until = seconds() + 12e-6; seconds() < until;)
                ;
        }
        CHECK(graph && cuGraphLaunch(graph, stream));
        if (count % 1000 == 0)
            finish();
    }
    tell("launches", count + 1);
}

static void pause_for(void *length) { usleep((long)length / 1000); }

/* One kernel of 100 µs, maybe a pause, `tiny` kernels of 2 µs, and a fill. */
static CUgraph mixed_graph(int tiny, double pause) {
    CUgraph graph;
    CUfunction small = kernel;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    kernel = long_kernel, launch(100e-6), kernel = small;
    CHECK(pause && cuLaunchHostFunc(stream, pause_for, (void *)(long)(pause * 1e9)));
    for (int i = 0; i < tiny; i++)
        launch(2e-6);
    CHECK(cuMemsetD32Async(buffer, 0, 25, stream));
    CHECK(cuStreamEndCapture(stream, &graph));
    return graph;
}

enum { UNCHANGED, UPDATED, REMADE, PAUSING, CONDITIONAL, SECRETLY_CHANGED, AMID_LAUNCHES, KILLED };

/* Replays a graph of 100 kernels, and waits each time. Only the simulator lets it lose some. */
static void replays(void) {
    set_up();
    int how = argument(0, UNCHANGED), tiny = argument(2, 99), count = 1;
    CUgraph graph = mixed_graph(tiny, how == PAUSING ? 300e-6 : 0);
    CUgraphExec made;
    CUgraphConditionalHandle condition;
    CHECK(how == CONDITIONAL && cuGraphConditionalHandleCreate(&condition, graph, context, 0, 0));
    CHECK(cuGraphInstantiateWithFlags(&made, graph, 0));
    for (int i = 0, steps = argument(1, 3000); i < steps; i++, count += tiny + 1, finish()) {
        if (i == steps / 2 && how == UPDATED)
            CHECK(cuGraphExecUpdate(made, mixed_graph(tiny = 49, 0), NULL));
        if (i == steps / 2 && how == REMADE) { /* the simulator gives the same handle again */
            CHECK(cuGraphDestroyNode((void *)graph) || cuGraphDestroyNode((void *)graph));
            CHECK(cuGraphInstantiateWithFlags(&made, graph, 0));
            tiny--; /* and the fill */
        }
        if (i == steps / 4 && how == SECRETLY_CHANGED)
            CHECK(cuGraphDestroyNode((void *)graph));
        if (how == AMID_LAUNCHES)
            launch(2e-6), count++;
        CHECK(cuGraphLaunch(made, stream));
    }
    tell("launches", count);
    if (how == KILLED)
        fflush(stdout), raise(SIGKILL);
}

/* A long kernel now and then, among more short ones than the budget covers. */
static void hides_long_kernels(void) {
    set_up();
    int count = 0;
    for (; goes_on(); count++, finish()) {
        for (int i = 0; i < 2000; i++)
            launch(0);
        blocks *= 2, launch(0.02), blocks /= 2;
    }
    tell("long", count * 0.02);
}

static void copies(void) {
    set_up();
    void *data = calloc(16, MEGABYTES);
    CHECK(is_cured() && cuMemAllocHost(&data, 16 * MEGABYTES));
    memset(data, 1, 16 * MEGABYTES);
    for (began = seconds(); goes_on(); finish()) {
        CHECK(cuMemcpyHtoDAsync(buffer, data, 16 * MEGABYTES, stream));
        launch(0.002);
    }
    tell("unused", 0);
}

static void polls_across_streams(void) {
    set_up();
    CUstream other;
    CUevent first, second;
    CHECK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    CHECK(cuEventCreate(&first, 0) || cuEventCreate(&second, 0));
    while (goes_on()) {
        launch(0.005);
        CHECK(cuEventRecord(first, stream) || cuStreamWaitEvent(other, first, 0));
        launch_on(other, 0.015);
        CHECK(cuEventRecord(second, other) || cuEventSynchronize(first));
        while (cuEventQuery(second) == CUDA_ERROR_NOT_READY)
            ;
    }
    tell("unused", 0);
}

static void runs_out_of_memory(void) {
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    CHECK(!cuMemAlloc(&buffer, 1ul << 42));
    work(0.3);
}

static void falls_back(void) {
    if (cuInit(0) || !is_cured())
        work(0.2);
    else
        sleeps_behind_kernel();
}

static void has_ranges(void) {
    set_up();
    nvtxRangePushA("everything");
    nvtxRangePushA("loading");
    work(0.3);
    nvtxRangePop();
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(NULL, "solving");
    for (int i = 0; i < 15; i++, nvtxDomainRangePop(NULL))
        nvtxDomainRangePushEx(NULL, &event), launch(0.02), finish();
    nvtxRangePop();
}

static void is_killed(void) {
    set_up();
    CUgraphExec graph = is_cured() ? graph_of(10, 0.0001) : NULL;
    int count = 1;
    for (; goes_on(); count += 10, finish()) {
        for (int i = 0; i < 10 && !graph; i++)
            launch(0.0001);
        CHECK(graph && cuGraphLaunch(graph, stream));
    }
    tell("launches", count);
    fflush(stdout);
    raise(SIGKILL);
}

static void ignore(void) {}

static void profiles_itself(void) {
    set_up();
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_GLOBAL), *handle;
    CHECK(!cupti);
    int (*trace)(int) = dlsym(is_cured() ? NULL : cupti, "cuptiActivityEnable");
    CHECK(trace(10));
    /* The second way is that of a program which is linked to it. */
    int (*subscribe)(void *, void *, void *) = dlsym(is_cured() ? NULL : cupti, "cuptiSubscribe");
    CHECK(subscribe(&handle, ignore, NULL));
    for (int i = 0; i < 10; i++)
        launch(0.01), finish();
}

MAIN(SCENARIO(counts), SCENARIO(sleeps), SCENARIO(computes), SCENARIO(reloads),
     SCENARIO(sleeps_behind_kernel), SCENARIO(reads_each_launch), SCENARIO(floods),
     SCENARIO(floods_from_threads), SCENARIO(hides_long_kernels), SCENARIO(copies),
     SCENARIO(polls_across_streams), SCENARIO(runs_out_of_memory), SCENARIO(falls_back),
     SCENARIO(has_ranges), SCENARIO(is_killed), SCENARIO(profiles_itself),
     SCENARIO(waits_for_another_context), SCENARIO(waits_long), SCENARIO(replays))
