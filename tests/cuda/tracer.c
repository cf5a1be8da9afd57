/* As CUPTI does, it holds a buffer back while any command in it runs, and a forced flush gives
 * zeros for those. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "simulator.h"

union activity {
    CUpti_Activity any;
    KERNEL_RECORD kernel;
    COPY_RECORD copy;
    FILL_RECORD fill;
};

static struct buffer {
    union activity *activities;
    size_t size, count;
    uint64_t ends_at;
    struct buffer *next;
} *oldest, *newest;

static _Atomic CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static _Atomic bool is_reported[CUPTI_DRIVER_TRACE_CBID_SIZE];
static bool is_traced[CUPTI_ACTIVITY_KIND_COUNT];
static bool reports_start, was_finalized;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void log_switch(const char *what, bool on) {
    FILE *file = getenv("TEST_CUPTI_LOG") ? fopen(getenv("TEST_CUPTI_LOG"), "a") : NULL;
    if (file)
        fprintf(file, "%s %d\n", what, on), fclose(file);
}

/* If a call's callback goes off before it returns, CUPTI 13.0 takes the thread to be in it for good. */
static _Thread_local bool was_entered, is_stuck;

static bool keeps_correlation(void) { return is_stuck; }

static void on_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    CUpti_CallbackFunc callback = subscriber;
    bool reports = callback && is_reported[id];
    is_stuck |= was_entered && callback && !reports;
    if (reports)
        callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, data);
    was_entered = reports && data->callbackSite == CUPTI_API_ENTER;
}

static void on_started(void) {
    if (subscriber && reports_start)
        subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CU_INIT_FINISHED,
                   &(CUpti_ResourceData){0});
}

static union activity *next_place(void) {
    if (!newest || (newest->count + 1) * sizeof(union activity) > newest->size) {
        struct buffer *fresh = calloc(1, sizeof *fresh);
        request((uint8_t **)&fresh->activities, &fresh->size, &(size_t){0});
        *(newest ? &newest->next : &oldest) = fresh;
        newest = fresh;
    }
    return memset(&newest->activities[newest->count++], 0, sizeof(union activity));
}

static void on_command(const struct command *command) {
    pthread_mutex_lock(&lock);
    if (is_traced[command->kind]) {
        union activity *it = next_place();
        uint64_t start = command->start + setting("TEST_CUPTI_SKEW", 0);
        uint64_t end = start + command->duration;
#define SHARED                                                                                     \
    .kind = command->kind, .start = start, .end = end, .correlationId = command->correlation,      \
    .graphNodeId = command->node
        if (command->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
            it->copy =
                (COPY_RECORD){SHARED, .bytes = command->bytes, .copyKind = command->direction};
        else if (command->kind == CUPTI_ACTIVITY_KIND_MEMSET)
            it->fill = (FILL_RECORD){SHARED, .bytes = command->bytes};
        else
            it->kernel = (KERNEL_RECORD){
                SHARED, .name = command->name, .gridX = command->grid, 1, 1, command->block, 1, 1};
        newest->ends_at = end > newest->ends_at ? end : newest->ends_at;
    }
    pthread_mutex_unlock(&lock);
}

static bool traces_nodes(void) {
    pthread_mutex_lock(&lock);
    bool does = is_traced[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
    pthread_mutex_unlock(&lock);
    return does;
}

static void overwrite_ends(uint32_t correlation, uint64_t end) {
    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = oldest; buffer; buffer = buffer->next)
        for (union activity *it = buffer->activities; it < buffer->activities + buffer->count; it++)
            if (it->any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
                it->kernel.correlationId == correlation)
                it->kernel.end = end;
    pthread_mutex_unlock(&lock);
}

static struct buffer *take(bool forced) {
    pthread_mutex_lock(&lock);
    struct buffer *taken = oldest && (forced || oldest->ends_at < now()) ? oldest : NULL;
    if (taken && !(oldest = taken->next))
        newest = NULL;
    pthread_mutex_unlock(&lock);
    return taken;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    if (!complete) /* which would start the real one again */
        abort();
    log_switch(flags ? "forced-flush" : "flush", true);
    for (struct buffer *buffer; (buffer = take(flags)); free(buffer)) {
        for (union activity *it = buffer->activities; it < buffer->activities + buffer->count; it++)
            if (it->kernel.end > now()) /* every kind has its times in the same place */
                it->kernel.start = it->kernel.end = 0;
        complete(NULL, 0, (uint8_t *)buffer->activities, buffer->size,
                 buffer->count * sizeof(union activity));
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **activity) {
    uint8_t *next = *activity ? (uint8_t *)*activity + sizeof(union activity) : buffer;
    *activity = (CUpti_Activity *)next;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                           void *data) {
    if (subscriber || getenv("TEST_CUPTI_TAKEN") || (was_finalized && getenv("TEST_CUPTI_ONCE")))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    dlopen("libcuda.so.1", RTLD_NOW); /* which takes the loader's lock */
    if (!was_finalized)
        tracer = (struct tracer){on_call,      on_started,     on_command,
                                 traces_nodes, overwrite_ends, keeps_correlation};
    subscriber = function;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    subscriber = NULL;
    for (int id = 0; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++)
        is_reported[id] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(void *parameters) { return CUPTI_SUCCESS; }

CUptiResult cuptiFinalize(void) {
    forget_tracer();
    was_finalized = true;
    request = NULL, complete = NULL;
    log_switch("finalize", true);
    return cuptiUnsubscribe(NULL);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define X(function) id == CUPTI_DRIVER_TRACE_CBID_##function ? #function:
    return (*name = SIMULATED(X) RARER_MOVES(X) NULL) ? CUPTI_SUCCESS
                                                      : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    const char *name;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        reports_start = on;
    else if (!cuptiGetCallbackName(domain, id, &name))
        log_switch(name, is_reported[id] = on);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take_back) {
    return request = lend, complete = take_back, CUPTI_SUCCESS;
}

static CUptiResult set_traced(CUpti_ActivityKind kind, bool on) {
    pthread_mutex_lock(&lock);
    is_traced[kind] = on;
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        log_switch("kernels", on);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return set_traced(kind, true); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return set_traced(kind, false); }
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    return CUPTI_SUCCESS;
}
CUptiResult cuptiGetVersion(uint32_t *version) {
    return *version = setting("TEST_CUPTI_VERSION", CUPTI_API_VERSION), CUPTI_SUCCESS;
}
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    return *text = "CUPTI_ERROR_UNKNOWN", CUPTI_SUCCESS;
}
