/* Many threads on the simulator: first through windows that open and close, then with graphs.
 * Prints the number of launches. */
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "../programs/scenarios.h"

#define THREADS 6
#define GRAPH_KERNELS 5

static CUcontext context;
static CUfunction kernels[2];
static atomic_long launches;

static void enqueue(CUstream stream, int variety, unsigned long length) {
    CHECK(cuLaunchKernel(kernels[variety % 2], 1 + variety, 1, 1, 64, 1, 1, 0, stream,
                         (void *[]){&length}, NULL));
}

static CUstream own_stream(void) {
    CUstream stream;
    CHECK(cuCtxSetCurrent(context) || cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

/* Together they wrap the ring of calls that await times. New and long kernels open windows. */
static void *flood(void *unused) {
    CUstream stream = own_stream();
    CUdeviceptr memory;
    CUevent event;
    CHECK(cuMemAlloc(&memory, 4096) || cuEventCreate(&event, 0));
    for (int round = 0, value; round < 24; round++) {
        nvtxRangePushA("round");
        for (int i = 0; i < 500; i++)
            enqueue(stream, round + i % 3, 0);
        enqueue(stream, 100, 1500000);
        launches += 501;
        CHECK(cuEventRecord(event, stream) || cuStreamWaitEvent(stream, event, 0));
        while (cuEventQuery(event) == CUDA_ERROR_NOT_READY)
            usleep(100);
        CHECK(cuMemcpyAsync((CUdeviceptr)&value, memory, sizeof value, stream));
        CHECK(round % 2 ? cuCtxSynchronize() : cuStreamSynchronize(stream));
        nvtxRangePop();
    }
    CHECK(cuMemFree(memory));
    return unused;
}

static void *replay_graphs(void *unused) {
    CUstream stream = own_stream();
    for (int round = 0; round < 10; round++) {
        CUgraph graph;
        CUgraphExec made;
        CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        for (int i = 0; i < GRAPH_KERNELS; i++)
            enqueue(stream, 200 + i, 0);
        CHECK(cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&made, graph, 0));
        for (int i = 0; i < 50; i++, launches += GRAPH_KERNELS + 1) {
            CHECK(cuGraphLaunch(made, stream));
            enqueue(stream, 0, 0);
        }
        CHECK(cuStreamSynchronize(stream));
        usleep(6000);
    }
    return unused;
}

static void on_every_thread(void *(*job)(void *)) {
    pthread_t threads[THREADS];
    int outcome;
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, job, NULL));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (!fork())
        _exit(0);
    CHECK(wait(&outcome) < 0 || outcome);
}

/* Runs after the recorder's own handler. */
static void launch_at_exit(void) {
    enqueue(NULL, 0, 0);
    printf("%ld\n", ++launches);
}

static void load(const char *even, const char *odd) {
    CUmodule module;
    atexit(launch_at_exit);
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ""));
    CHECK(cuModuleGetFunction(&kernels[0], module, even));
    CHECK(cuModuleGetFunction(&kernels[1], module, odd));
}

static void crowd(void) {
    load("even", "odd");
    nvtxRangePushA("everything"); /* NVTX's own start is not safe among threads */
    on_every_thread(flood);
    on_every_thread(replay_graphs);
    nvtxRangePop();
}

static void *open_a_window(void *unused) {
    usleep(50000);
    return replay_graphs(unused);
}

/* It begins untraced, is traced, and is reported before it returns. */
static void stalled_launch(void) {
    pthread_t other;
    load("even", "stalls");
    for (; launches < 12000; launches++)
        enqueue(NULL, launches == 0, 0);
    CHECK(pthread_create(&other, NULL, open_a_window, NULL));
    enqueue(NULL, 1, 200000000), launches++;
    pthread_join(other, NULL);
}

MAIN(SCENARIO(crowd), SCENARIO(stalled_launch))
