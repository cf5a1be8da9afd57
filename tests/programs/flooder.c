/* Floods of CUDA launches, between whose trace windows CUPTI may be torn down. Each scenario prints
 * how many kernels it launched. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "scenarios.h"
#include "spinning.h"

static CUcontext context;
static CUmodule module;
static CUfunction kernel, other_kernel;
static CUstream stream;
static atomic_long launches;

static void launch(CUfunction which, CUstream on, double duration) {
    unsigned long length = duration * 1e9;
    CHECK(cuLaunchKernel(which, 4, 2, 1, 32, 1, 1, 0, on, (void *[]){&length}, NULL));
    launches++;
}

static CUstream new_stream(void) {
    CUstream made;
    CHECK(cuCtxSetCurrent(context) || cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
    return made;
}

static void tell(void) { printf("%ld\n", launches); }

static void set_up(void) {
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0));
    stream = new_stream();
    CHECK(cuModuleLoadData(&module, assembly));
    CHECK(cuModuleGetFunction(&kernel, module, SPIN));
    CHECK(cuModuleGetFunction(&other_kernel, module, "long_spin"));
    atexit(tell);
}

/* Long enough to use up the first window, and then for at least `length`. */
static void flood_on(CUstream on, double length) {
    for (int step = 0; step < 120 || length > 0; step++) {
        double start = seconds();
        for (int i = 0; i < 100; i++)
            launch(kernel, on, 1e-6);
        CHECK(cuStreamSynchronize(on));
        double took = seconds() - start;
        length -= step < 120 ? 0 : took < 0.02 ? took : 0.02; /* a stall is no flood */
    }
}

static void flood(void) { flood_on(stream, argument(0, 0.3)); }

static void steadily(void) { set_up(), flood(); }

static void then_another_kernel(void) {
    steadily();
    launch(other_kernel, stream, 0.02);
    CHECK(cuStreamSynchronize(stream));
}

static void replay(CUgraphExec *made) {
    CUgraph graph;
    if (!*made) {
        CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        for (int i = 0; i < 5; i++, launches--)
            launch(kernel, stream, 0);
        CHECK(cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(made, graph, 0));
    }
    for (int i = 0; i < 20; i++, launches += 5)
        CHECK(cuGraphLaunch(*made, stream) || cuStreamSynchronize(stream));
}

static void around_a_graph(void) {
    CUgraphExec graph = NULL;
    steadily(), replay(&graph), flood(), replay(&graph);
}

/* With a second argument of 1, its stream is destroyed at once. */
static void beside_a_long_kernel(void) {
    set_up();
    CUstream side = new_stream();
    launch(other_kernel, side, 3);
    CHECK(argument(1, 0) && cuStreamDestroy(side));
    flood();
}

static void *flood_alone(void *unused) {
    CUstream own = new_stream();
    for (int round = 0; round < argument(1, 2); round++, usleep(20000))
        flood_on(own, argument(0, 0.1));
    CHECK(cuStreamDestroy(own));
    return unused;
}

/* A load brings CUPTI back, while the others launch. */
static void from_threads(void) {
    pthread_t threads[3];
    int outcome;
    steadily();
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, flood_alone, NULL);
    for (int i = 0; i < 3; i++, usleep(150000))
        CHECK(cuModuleLoadData(&module, assembly));
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    flood();
    if (!fork())
        _exit(0);
    CHECK(wait(&outcome) < 0 || outcome);
}

static void then_a_library(void) {
    steadily();
    CHECK(!dlopen(arguments[1], RTLD_NOW));
    if (argument(2, 0)) /* or it ends before the recorder next looks */
        flood();
}

static void then_directly(void) {
    steadily();
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL));
    __typeof__(&cuStreamSynchronize) wait_for = dlsym(RTLD_DEFAULT, "cuStreamSynchronize");
    CHECK(wait_for(stream) || cuModuleLoadData(&module, assembly) || wait_for(stream));
}

static void do_nothing(void *unused) {}

static void after_a_host_function(void) {
    set_up();
    CHECK(cuLaunchHostFunc(stream, do_nothing, NULL));
    flood();
}

static void after_counters(void) {
    set_up();
    CHECK(!dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiProfilerInitialize"));
    flood();
}

static void *load_soon(void *unused) {
    usleep(50000);
    CHECK(cuCtxSetCurrent(context) || cuModuleLoadData(&module, assembly));
    return unused;
}

/* The library's constructor raises this, and so it runs under the loader's lock. */
static void load_second(int signal) {
    usleep(300000);
    CHECK(cuModuleLoadData(&module, assembly));
}

static void then_two_loads(void) {
    pthread_t other;
    steadily();
    signal(SIGUSR1, load_second);
    pthread_create(&other, NULL, load_soon, NULL);
    CHECK(!dlopen(arguments[1], RTLD_NOW) || pthread_join(other, NULL));
}

static void ignore(void) {}

static void *start_a_profiler(void) {
    void *handle, *cupti = dlopen("libcupti.so.13", RTLD_NOW);
    int (*subscribe)(void *, void *, void *) = dlsym(cupti, "cuptiSubscribe");
    CHECK(subscribe(&handle, ignore, NULL));
    return cupti;
}

static void then_a_profiler(void) { steadily(), start_a_profiler(), flood(); }

/* With an argument of 0 it has no graph. */
static void around_a_profiler_that_finalizes(void) {
    CUgraphExec graph = NULL;
    set_up();
    for (int i = 0; i < 200 * argument(0, 1); i++)
        replay(&graph);
    int (*finalize)(void) = dlsym(start_a_profiler(), "cuptiFinalize");
    CHECK(finalize());
    replay(&graph);
}

MAIN(SCENARIO(steadily), SCENARIO(then_another_kernel), SCENARIO(around_a_graph),
     SCENARIO(beside_a_long_kernel), SCENARIO(from_threads), SCENARIO(then_a_library),
     SCENARIO(then_directly), SCENARIO(after_a_host_function), SCENARIO(after_counters),
     SCENARIO(then_two_loads), SCENARIO(then_a_profiler),
     SCENARIO(around_a_profiler_that_finalizes))
