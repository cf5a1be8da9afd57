/* Holds the rule of native/cuda/instrumented.h to a real driver, with no recorder. It traces, replays
 * and changes graphs at random, finalizes CUPTI where the rule allows, and checks what they computed.
 *
 *   stranding SEED STEPS HEEDS_RULE    prints how often it finalized with a graph instrumented */
#include <cupti.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure)                                                                               \
            fprintf(stderr, "line %d gave %d\n", __LINE__, failure), _Exit(1);                     \
    } while (0)
#define GRAPHS 3

/* The second needs local memory, so that the driver must grow that. */
static const char *assembly =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry count(.param .u64 to) { .reg .u64 at;\n"
    "  ld.param.u64 at, [to]; red.global.add.u32 [at], 1; ret; }\n"
    ".visible .entry deep(.param .u64 to) { .reg .u64 at, far, base; .reg .u32 word;\n"
    "  .local .align 4 .b8 room[16384]; ld.param.u64 at, [to]; mov.u64 base, room;\n"
    "  and.b64 far, at, 8188; add.u64 far, far, base; st.local.u32 [far], 1;\n"
    "  ld.local.u32 word, [base]; st.global.u32 [at+8], word; ret; }";

static struct graph {
    CUgraph captured;
    CUgraphExec made;
    CUgraphNode first;
    unsigned adds;
    bool is_first_off;
    enum { PLAIN, INSTRUMENTED, STRANDED } state;
} graphs[GRAPHS];
static CUfunction add, deep;
static CUstream streams[2];
static CUevent event;
static CUdeviceptr sum;
static CUpti_SubscriberHandle subscriber;
static bool is_tracing;
static unsigned expected, teardowns;

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {
}

static void lend(uint8_t **buffer, size_t *size, size_t *most) {
    *buffer = malloc(*size = 64 << 10), *most = 0;
}

static void take_back(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {
    free(buffer);
}

static void attach(void) {
    if (!subscriber)
        CHECK(cuptiSubscribe(&subscriber, ignore, NULL) ?: cuptiActivityRegisterCallbacks(lend, take_back));
}

static void trace(bool on) {
    CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                  CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2};
    if (on)
        attach();
    for (int i = 0; on != is_tracing && i < 4; i++)
        CHECK((on ? cuptiActivityEnable : cuptiActivityDisable)(kinds[i]));
    is_tracing = on;
}

static void launch(CUfunction kernel, CUstream on) {
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, on, (void *[]){&sum}, NULL));
}

/* A kernel, and then two branches of kernels, fills and copies. */
static void make(struct graph *graph) {
    if (graph->made)
        CHECK(cuGraphExecDestroy(graph->made) ?: cuGraphDestroy(graph->captured));
    *graph = (struct graph){.adds = 1};
    trace(true);
    CHECK(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(add, streams[0]);
    CHECK(cuEventRecord(event, streams[0]) ?: cuStreamWaitEvent(streams[1], event, 0));
    for (int left = rand() % 200, branches = 1 + rand() % 2, kinds = 2 + rand() % 40; left--;) {
        CUstream on = streams[rand() % branches];
        int kind = rand() % kinds + rand() % 2;
        if (kind > 1)
            launch(add, on), graph->adds++;
        else
            CHECK(kind ? cuMemsetD8Async(sum + 64, 0, 64, on)
                       : cuMemcpyDtoDAsync(sum + 128, sum + 192, 64, on));
    }
    CHECK(cuEventRecord(event, streams[1]) ?: cuStreamWaitEvent(streams[0], event, 0));
    CHECK(cuStreamEndCapture(streams[0], &graph->captured));
    CHECK(cuGraphGetRootNodes(graph->captured, &graph->first, &(size_t){1}));
    CHECK(cuGraphInstantiateWithFlags(&graph->made, graph->captured, 0));
}

static void replay(struct graph *graph) {
    CHECK(cuGraphLaunch(graph->made, streams[rand() % 2]));
    expected += graph->adds - graph->is_first_off;
    graph->state = is_tracing ? INSTRUMENTED : graph->state ? STRANDED : PLAIN;
}

static void change(struct graph *graph) {
    CUDA_KERNEL_NODE_PARAMS parameters;
    int how = rand() % 3;
    if (how == 0)
        CHECK(cuGraphExecUpdate(graph->made, graph->captured, &(CUgraphExecUpdateResultInfo){0}));
    else if (how == 1)
        CHECK(cuGraphKernelNodeGetParams(graph->first, &parameters)
                  ?: cuGraphExecKernelNodeSetParams(graph->made, graph->first, &parameters));
    else
        CHECK(cuGraphNodeSetEnabled(graph->made, graph->first, !(graph->is_first_off ^= true)));
}

static void disturb(void) {
    static size_t stack = 1024;
    CUmodule module;
    int how = rand() % 4;
    if (how == 0)
        launch(deep, streams[0]);
    else if (how == 1)
        CHECK(cuModuleLoadData(&module, assembly) ?: cuModuleGetFunction(&deep, module, "deep"));
    else if (how == 2)
        CHECK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, stack ^= 2048));
    else if (subscriber)
        CHECK(cuptiActivityFlushAll(0));
}

static void check_sum(void) {
    unsigned found;
    CHECK(cuCtxSynchronize() ?: cuMemcpyDtoH(&found, sum, sizeof found) ?: found != expected);
}

static void tear_down(bool heeds_rule) {
    bool any = false;
    for (struct graph *each = graphs; each < graphs + GRAPHS; each++)
        if (any |= each->state, each->state == STRANDED && heeds_rule)
            return;
    check_sum();
    trace(false);
    CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) ?: cuptiFinalize());
    subscriber = NULL, teardowns += any;
    for (int i = 0; i < GRAPHS; i++)
        graphs[i].state = PLAIN;
}

int main(int count, char **words) {
    CUcontext context;
    CUmodule module;
    srand(atoi(words[1]));
    CHECK(cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, assembly) ?: cuModuleGetFunction(&add, module, "count"));
    CHECK(cuModuleGetFunction(&deep, module, "deep") ?: cuEventCreate(&event, 0));
    CHECK(cuMemAlloc(&sum, 256) ?: cuMemsetD8(sum, 0, 256) ?: cuCtxSynchronize());
    for (int i = 0; i < 2; i++)
        CHECK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < GRAPHS; i++)
        make(&graphs[i]);
    for (int step = atoi(words[2]); step--;) {
        struct graph *graph = &graphs[rand() % GRAPHS];
        int what = rand() % 32;
        if (what < 14) {
            replay(graph);
        } else if (what < 20) {
            trace(what < 18);
        } else if (what < 25 && subscriber) {
            tear_down(atoi(words[3]));
        } else if (what < 25) {
            attach();
        } else if (what < 27) {
            change(graph);
        } else if (what < 30) {
            disturb();
        } else if (what == 30) {
            CHECK(cuGraphUpload(graph->made, streams[0]));
            graph->state = is_tracing || graph->state ? STRANDED : PLAIN;
        } else {
            make(graph);
        }
    }
    check_sum();
    printf("%u\n", teardowns);
}
