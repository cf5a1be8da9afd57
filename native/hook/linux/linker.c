/* The way in. Every OpenCL loader, linked or opened, shared or static, asks dlsym for a
 * driver's entry points, so that is where drivers are met.
 *
 * glibc finds RTLD_NEXT, $ORIGIN and RUNPATH from the return address, so dlsym and dlopen must
 * end in a jump, not a call. CMakeLists.txt sets the flags for that, and a test checks it. */
#include "core/libraries.h"
#include "core/process.h"
#include "core/python_stack.h"
#include "cuda/attach.h"
#include "cuda/nvrtc.h"
#include "cuda/wrappers.h"
#include "opencl/entry_points.h"
#include "os/linux/next.h"
#include "os/threads.h"
#include "remedies/reuse_cuda_memory.h"

/* A program that opens libraries in a loop must not fill the journal. */
#define MAX_NOTES 4096

static atomic_bool opened_since_noted;
static atomic_uint notes;

NOINLINE static void *intercept(void *library, const char *name, const void *caller) {
    if (!process_start())
        return NULL;
    if (atomic_exchange(&opened_since_noted, false))
        libraries_note_new();
    if (!strncmp(name, "cupti", strlen("cupti"))) {
        void *address = loader_find(library, name);
        return address ? cuda_wrap_cupti(name, address) : NULL;
    }
    void *wrapper = cuda_memory_wrap(library, name) ?: cuda_wrap(library, name, caller);
    if (wrapper)
        return wrapper;
    if (!driver_is_entry_point(name))
        return nvrtc_wrap(library, name);
    void *address = loader_find(library, name);
    return address ? whyidle_wrap_entry_point(name, address) : NULL;
}

EXPORT void *dlsym(void *library, const char *name) {
    /* Allocators and sanitizers use these two handles before they can serve us. */
    if (library != RTLD_NEXT && library != RTLD_DEFAULT) {
        void *replacement = intercept(library, name, CALLER);
        if (replacement)
            return replacement;
    }
    return NEXT(dlsym)(library, name);
}

NOINLINE static void note_opening(const char *path, const void *caller) {
    if (!process_records())
        return;
    opened_since_noted = true;
    loader_expect_new();
    if (os_thread_id() == os_process_id())
        python_announce_thread();
    if (notes++ >= MAX_NOTES)
        return;
    libraries_note_new();
    process_note_environment();
    JOURNAL("dlopen", STRING("name", path), NUMBER("caller", (uintptr_t)caller));
}

EXPORT void *dlopen(const char *path, int flags) {
    if (path && !(flags & RTLD_NOLOAD))
        note_opening(path, CALLER);
    return NEXT(dlopen)(path, flags);
}

EXPORT char *dlerror(void) {
    char *message = NEXT(dlerror)();
    if (message && opened_since_noted && notes++ < MAX_NOTES)
        journal_note("dlerror", "message", message);
    return message;
}
