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

#define NODES 100

static CUgraphExec new_graph(CUstream on, unsigned long long flags) {
    CUgraph graph;
    CUgraphExec made;
    CHECK(cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < NODES; i++, launches--)
        launch(kernel, on, 1e-6);
    CHECK(cuStreamEndCapture(on, &graph) || cuGraphInstantiateWithFlags(&made, graph, flags));
    return made;
}

/* `rest` is called between a replay and the wait for it. */
static void replay(CUgraphExec *graphs, int count, CUstream on, double length, void (*rest)(void)) {
    for (double end = seconds() + length; seconds() < end;)
        for (int i = 0; i < count; i++, launches += NODES) {
            CHECK(cuGraphLaunch(graphs[i], on));
            if (rest)
                rest();
            CHECK(cuStreamSynchronize(on));
        }
}

static void launch_a_few(void) {
    for (int i = 0; i < 20; i++)
        launch(kernel, stream, 1e-6);
}

/* Its arguments: seconds, how many graphs, whether launches come between, and the graphs' flags. */
static void replaying(void) {
    CUgraphExec graphs[8];
    set_up();
    for (int i = 0; i < argument(1, 1); i++)
        graphs[i] = new_graph(stream, argument(3, 0));
    replay(graphs, argument(1, 1), stream, argument(0, 1), argument(2, 0) ? launch_a_few : NULL);
}

static void around_a_graph(void) {
    steadily();
    CUgraphExec graph = new_graph(stream, 0);
    replay(&graph, 1, stream, 0.002, NULL), flood(), replay(&graph, 1, stream, 0.002, NULL);
}

static void load(void) { CHECK(cuModuleLoadData(&module, assembly)); }

/* The loads keep CUPTI here while the graph's replays go untraced. */
static CUgraphExec stranded_graph(void) {
    set_up();
    CUgraphExec graph = new_graph(stream, 0);
    for (int i = 0; i < 25; i++)
        load(), replay(&graph, 1, stream, 0.02, NULL);
    return graph;
}

static void with_a_stranded_graph(void) {
    CUgraphExec graph = stranded_graph();
    flood(), replay(&graph, 1, stream, 0.001, NULL);
}

static void with_a_stranded_graph_destroyed(void) {
    CHECK(cuGraphExecDestroy(stranded_graph()));
    flood();
}

/* After a traced replay, the graph is uploaded once the first window has closed. */
static void with_an_uploaded_graph(void) {
    set_up();
    CUgraphExec graph = new_graph(stream, 0);
    replay(&graph, 1, stream, 0.001, NULL);
    for (int i = 0; i < 600; i++, launch_a_few())
        if (i % 30 == 0)
            load();
    CHECK(cuGraphUpload(graph, stream));
    flood(), replay(&graph, 1, stream, 0.001, NULL);
}

static void after_a_condition(void) {
    CUgraphConditionalHandle condition;
    set_up();
    CHECK(cuGraphConditionalHandleCreate(&condition, NULL, context, 0, 0));
    flood();
}

static void *replay_alone(void *unused) {
    CUstream own = new_stream();
    CUgraphExec graph = new_graph(own, 0);
    for (int round = 0; round < 100; round++, usleep(rand() % 20000))
        replay(&graph, 1, own, 0.003, NULL);
    return unused;
}

static void replaying_from_threads(void) {
    pthread_t threads[3];
    set_up();
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, replay_alone, NULL);
    for (int i = 0; i < 3; i++, load())
        usleep(400000);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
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

/* With a second argument of 0 it has no graph. */
static void then_a_profiler_that_finalizes(void) {
    CUgraphExec graph = argument(1, 1) ? stranded_graph() : (set_up(), NULL);
    int (*finalize)(void) = dlsym(start_a_profiler(), "cuptiFinalize");
    CHECK(finalize());
    replay(&graph, !!graph, stream, 0.001, NULL);
}

MAIN(SCENARIO(steadily), SCENARIO(then_another_kernel), SCENARIO(around_a_graph),
     SCENARIO(replaying), SCENARIO(with_a_stranded_graph), SCENARIO(with_an_uploaded_graph),
     SCENARIO(with_a_stranded_graph_destroyed), SCENARIO(after_a_condition),
     SCENARIO(replaying_from_threads), SCENARIO(beside_a_long_kernel), SCENARIO(from_threads),
     SCENARIO(then_a_library), SCENARIO(then_directly), SCENARIO(after_a_host_function),
     SCENARIO(after_counters), SCENARIO(then_two_loads), SCENARIO(then_a_profiler),
     SCENARIO(then_a_profiler_that_finalizes))
