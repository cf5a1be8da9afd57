#include "os/loader.h"

#include <link.h>

#include "next.h"
#include "system.h"

/* Of dlsym, which every glibc has. A lookup that fails calls malloc, and the program's malloc may
 * be what is calling dlsym. */
#ifdef __x86_64__
#define OLDEST_VERSION "GLIBC_2.2.5"
#else
#define OLDEST_VERSION "GLIBC_2.17"
#endif

_Atomic(__typeof__(&dlsym)) next_dlsym;
_Atomic(__typeof__(&dlopen)) next_dlopen;
_Atomic(__typeof__(&dlerror)) next_dlerror;

/* A sanitizer calls dlsym before it is ready to check anything. */
NOINLINE __attribute__((no_sanitize("address", "thread", "undefined"))) void find_next(void) {
    static const char *const versions[] = {OLDEST_VERSION, "GLIBC_2.34", "GLIBC_2.27"};
    __typeof__(&dlsym) found = NULL;
    for (size_t i = 0; i < COUNT(versions) && !found; i++)
        found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    next_dlopen = found(RTLD_NEXT, "dlopen");
    next_dlerror = found(RTLD_NEXT, "dlerror");
    next_dlsym = found(RTLD_NEXT, "dlsym");
}

void *loader_find(void *library, const char *name) {
    void *address = NEXT(dlsym)(library, name);
    if (!address)
        NEXT(dlerror)();
    return address;
}

static void *open_with(const char *path, int flags) {
    void *library = NEXT(dlopen)(path, RTLD_LAZY | flags);
    if (!library)
        NEXT(dlerror)();
    return library;
}

void *loader_open(const char *path) { return open_with(path, 0); }
void *loader_open_loaded(const char *path) { return open_with(path, RTLD_NOLOAD); }

void loader_pin(const void *address) {
    open_with(loader_path_of(address), RTLD_NOLOAD | RTLD_NODELETE);
}

const char *loader_path_of(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

const char *loader_symbol_at(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_saddr == address ? info.dli_sname : NULL;
}

const char *loader_name_of(const void *address) {
    Dl_info info;
    struct link_map *library;
    return dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library->l_name : "";
}

static struct span span_of(const struct dl_phdr_info *library) {
    struct span span = {UINTPTR_MAX, 0};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (start < span.start)
            span.start = start;
        if (start + segment->p_memsz > span.end)
            span.end = start + segment->p_memsz;
    }
    return span;
}

struct walk {
    library_visitor *visit;
    void *argument;
    bool needs_change;
};

static int step(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    static _Atomic unsigned long long loads_seen;
    struct walk *walk = argument;
    if (walk->needs_change &&
        atomic_exchange(&loads_seen, library->dlpi_adds) == library->dlpi_adds)
        return 1;
    walk->needs_change = false;
    return walk->visit(library->dlpi_name, library->dlpi_addr, span_of(library), walk->argument);
}

bool loader_walk(library_visitor *visit, void *argument) {
    return dl_iterate_phdr(step, &(struct walk){visit, argument, false});
}

static bool find_span(const char *path, uintptr_t bias, struct span span, void *argument) {
    (void)path, (void)bias;
    struct span *wanted = argument;
    bool is_found = span_holds(span, wanted->start);
    if (is_found)
        *wanted = span;
    return is_found;
}

struct span loader_span_of(const void *address) {
    struct span span = {(uintptr_t)address, 0};
    loader_walk(find_span, &span);
    return span;
}

/* A child that is forked while another thread walks glibc's list can never walk it or add to it.
 * So a fork waits for our walks, and a child makes none for fear of the program's. */
static pthread_rwlock_t walks = PTHREAD_RWLOCK_INITIALIZER;
static bool fork_holds_walks;
static atomic_bool list_is_inherited;

void loader_walk_if_changed(library_visitor *visit, void *argument) {
    if (list_is_inherited || pthread_rwlock_tryrdlock(&walks))
        return; /* a later walk finds them */
    dl_iterate_phdr(step, &(struct walk){visit, argument, true});
    pthread_rwlock_unlock(&walks);
}

static void before_fork(void) {
    /* A walk of ours may be queued behind one of the program's, which waits for this thread. */
    struct timespec deadline = timespec_of(read_clock(CLOCK_REALTIME) + SECONDS);
    fork_holds_walks = !pthread_rwlock_timedwrlock(&walks, &deadline);
}

static void in_parent(void) {
    if (fork_holds_walks)
        pthread_rwlock_unlock(&walks);
}

static void in_child(void) {
    walks = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    list_is_inherited = true;
}

void loader_watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }
void loader_expect_new(void) { list_is_inherited = false; }

struct need {
    const char *start_of_name, *exception;
    unsigned long long loads; /* so far, in this walk */
};

/* As of the last walk that found none. A whole walk of PyTorch's libraries takes 0.5 ms. */
static _Atomic unsigned long long loads_without_need;

static int has_need(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct need *need = argument;
    if ((need->loads = library->dlpi_adds) == loads_without_need)
        return -1;
    const ElfW(Dyn) *first = NULL;
    for (int i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_DYNAMIC)
            first = (const void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
    if (!first || strstr(library->dlpi_name, need->exception))
        return 0;
    uintptr_t names = 0;
    for (const ElfW(Dyn) *each = first; each->d_tag != DT_NULL; each++)
        if (each->d_tag == DT_STRTAB) /* the loader relocates it only where it can write */
            names = each->d_un.d_ptr + (each->d_un.d_ptr < library->dlpi_addr) * library->dlpi_addr;
    for (const ElfW(Dyn) *each = first; names && each->d_tag != DT_NULL; each++)
        if (each->d_tag == DT_NEEDED && !strncmp((const char *)(names + each->d_un.d_val),
                                                 need->start_of_name, strlen(need->start_of_name)))
            return 1;
    return 0;
}

bool loader_is_linked_to(const char *start_of_name, const char *exception) {
    pthread_rwlock_rdlock(&walks);
    struct need need = {start_of_name, exception, 0};
    bool is_linked = dl_iterate_phdr(has_need, &need) > 0;
    pthread_rwlock_unlock(&walks);
    if (!is_linked)
        loads_without_need = need.loads;
    return is_linked;
}
