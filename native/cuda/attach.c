/* The way in: the driver calls the library in CUDA_INJECTION64_PATH from the first cuInit. */
#include "attach.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "calls.h"
#include "core/journal.h"
#include "core/libraries.h"
#include "graphs.h"
#include "nvrtc.h"
#include "teardown.h"
#include "timer.h"

#define OWN_PROFILER "it started a profiler of its own"
/* What a profiler starts with, in whichever order. None takes more than four words. */
#define PROFILERS_CALLS(X)                                                                         \
    X(cuptiSubscribe)                                                                              \
    X(cuptiSubscribe_v2)                                                                           \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityRegisterCallbacks) X(cuptiActivityRegisterTimestampCallback)

/* These work beside ours, and a teardown would end them. */
#define COUNTERS_CALLS(X) X(cuptiProfilerInitialize) X(cuptiPCSamplingEnable)

static atomic_bool program_profiles;

static void note_refusal(const char *reason) { journal_note("cuda", "refusal", reason); }

static void warn(void) {
    fputs("whyidle: this fix has remedies that work only on OpenCL, and not on CUDA\n", stderr);
}

void (*cuda_attach_unrecorded)(void) = warn;

EXPORT int InitializeInjection(void) {
    static atomic_flag was_called = ATOMIC_FLAG_INIT;
    /* NVIDIA's OpenCL is a driver apart, which calls here too. NVRTC starts the real one. */
    if (!process_start() || this_thread.depth > nvrtc_calls_in_progress ||
        strstr(loader_path_of(CALLER), "opencl.so") || atomic_flag_test_and_set(&was_called))
        return 1;
    if (!process_records()) {
        cuda_attach_unrecorded();
        return 1;
    }
    int saved = errno;
    quick_clock_start();
    struct call call;
    call_begin(&call, op_attach(), true);
    strcpy(nvidia.refusal, OWN_PROFILER);
    bool attached = !program_profiles && timer_start();
    note_refusal(attached ? "" : nvidia.refusal);
    loader_expect_new();
    libraries_note_new();
    call_end(&call, 0);
    errno = saved;
    return 1;
}

static void give_way_to(const char *name) {
#define X(function) !strcmp(name, #function) ||
    if (COUNTERS_CALLS(X) false)
        teardown_forbid("reads counters through CUPTI");
    if (!(PROFILERS_CALLS(X) false))
        return;
#undef X
    program_profiles = true;
    if (timer_stop(true))
        note_refusal(OWN_PROFILER);
}

/* RTLD_NEXT would miss a CUPTI that came in with a Python module. */
static void *real(const char *name, const void *caller) {
    give_way_to(name);
    const char *path = loader_name_of(caller);
    void *library = *path ? loader_open_loaded(path) : NULL;
    void *found = library ? loader_find(library, name) : NULL;
    if (!found && (library = nvidia_loaded_cupti()))
        found = loader_find(library, name);
    return found;
}

#define GIVE_WAY_TO(name)                                                                          \
    EXPORT int name(void *first, void *second, void *third, void *fourth) {                        \
        __typeof__(&name) next = real(#name, CALLER);                                              \
        return next ? next(first, second, third, fourth) : RESULT_NO_CUPTI;                        \
    }
PROFILERS_CALLS(GIVE_WAY_TO)
COUNTERS_CALLS(GIVE_WAY_TO)

/* The program cannot know that we traced its graphs: see teardown.c. */
static int finalize_if_safe(int (*next)(void)) {
    return program_profiles && graphs_were_replayed() ? 0 : next ? next() : RESULT_NO_CUPTI;
}

EXPORT int cuptiFinalize(void) { return finalize_if_safe(real("cuptiFinalize", CALLER)); }

static _Atomic(void *) looked_up;

static int finalize_looked_up(void) { return finalize_if_safe((int (*)(void))looked_up); }

void *cuda_wrap_cupti(const char *name, void *address) {
    give_way_to(name);
    if (strcmp(name, "cuptiFinalize"))
        return NULL;
    looked_up = address;
    return finalize_looked_up;
}
