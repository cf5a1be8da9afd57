/* The way in. Every OpenCL loader, linked or opened, shared or static, asks dlsym for a
 * driver's entry points, so that is where drivers are met.
 *
 * glibc finds RTLD_NEXT, $ORIGIN and RUNPATH from the return address, so dlsym and dlopen must
 * end in a jump, not a call. CMakeLists.txt sets the flags for that, and a test checks it. */
#include "linker.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/journal.h"
#include "core/libraries.h"
#include "core/process.h"
#include "core/python_stack.h"
#include "core/support.h"
#include "cuda/attach.h"
#include "cuda/nvrtc.h"
#include "opencl/drivers.h"

/* A program that opens libraries in a loop must not fill the journal. */
#define MOST_NOTES 4096

static _Atomic(__typeof__(&dlsym)) next_dlsym;
static _Atomic(__typeof__(&dlopen)) next_dlopen;
static _Atomic(__typeof__(&dlerror)) next_dlerror;
static atomic_bool opened_since_noted;
static atomic_uint notes;

__attribute__((noinline)) static void find_next(void) {
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.27"};
    __typeof__(&dlsym) found = NULL;
    for (size_t i = 0; i < COUNT(versions) && !found; i++)
        found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    next_dlopen = found(RTLD_NEXT, "dlopen");
    next_dlerror = found(RTLD_NEXT, "dlerror");
    next_dlsym = found(RTLD_NEXT, "dlsym");
}

/* The load is spelled out, since GCC 12 makes a plain one of an atomic that is called directly. */
#define NEXT(name) (next_dlsym ? (void)0 : find_next(), atomic_load(&next_##name))

void *linker_find(void *library, const char *name) {
    void *address = NEXT(dlsym)(library, name);
    if (!address)
        NEXT(dlerror)();
    return address;
}

void *linker_open(const char *path, int flags) {
    void *library = NEXT(dlopen)(path, RTLD_LAZY | flags);
    if (!library)
        NEXT(dlerror)();
    return library;
}

void linker_pin(const char *path) { linker_open(path, RTLD_NOLOAD | RTLD_NODELETE); }

__attribute__((noinline)) static void *intercept(void *library, const char *name) {
    if (!process_start())
        return NULL;
    if (atomic_exchange(&opened_since_noted, false))
        libraries_note_new();
    if (cuda_is_profilers_call(name) && linker_find(library, name))
        cuda_give_way();
    if (!driver_is_entry_point(name))
        return nvrtc_wrap(library, name);
    void *address = linker_find(library, name);
    return address ? whyidle_wrap_entry_point(name, address) : NULL;
}

EXPORT void *dlsym(void *library, const char *name) {
    /* Allocators and sanitizers use these two handles before they can serve us. */
    if (library != RTLD_NEXT && library != RTLD_DEFAULT) {
        void *replacement = intercept(library, name);
        if (replacement)
            return replacement;
    }
    return NEXT(dlsym)(library, name);
}

__attribute__((noinline)) static void note_opening(const char *path, const void *caller) {
    if (!process_records())
        return;
    opened_since_noted = true;
    libraries_expect_new();
    if (syscall(SYS_gettid) == getpid())
        python_announce_thread();
    if (notes++ >= MOST_NOTES)
        return;
    libraries_note_new();
    process_note_environment();
    struct entry entry;
    entry_begin(&entry, "dlopen");
    entry_text(&entry, "name", path);
    entry_int(&entry, "caller", (int64_t)(uintptr_t)caller);
    entry_write(&entry);
}

EXPORT void *dlopen(const char *path, int flags) {
    if (path && !(flags & RTLD_NOLOAD))
        note_opening(path, CALLER);
    return NEXT(dlopen)(path, flags);
}

EXPORT char *dlerror(void) {
    char *message = NEXT(dlerror)();
    if (message && opened_since_noted && notes++ < MOST_NOTES)
        journal_note("dlerror", "message", message);
    return message;
}
