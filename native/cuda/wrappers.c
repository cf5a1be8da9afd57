#include "wrappers.h"

#include <stdio.h>

#include "calls.h"
#include "os/loader.h"
#include "teardown.h"

/* Every recorded function takes at most this many whole words. A wrapper passes them all on, as
 * the calling conventions of x86-64 and arm64 allow. */
typedef uintptr_t word;
#define PARAMETERS                                                                                 \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
typedef int driver_function(PARAMETERS);

/* Each function, and after it its form for the per-thread default stream. */
static _Atomic(driver_function *) real[2 * MAX_FUNCTIONS];
static _Atomic(int (*)(const char *, void **, int, uint64_t)) real_lookup;
static _Atomic(int (*)(const char *, void **, int, uint64_t, void *)) real_lookup_v2;

__attribute__((hot)) NOINLINE static int forward(unsigned place, const word *w) {
    const struct function *function = &driver_functions[place / 2];
    int result = 0;
    struct callback data = {.parameters = (const char *)w, .result = &result};
    /* As CUPTI lays them out. The other functions' parameters take a word each. */
    struct {
        word kernel;
        struct launch_sizes sizes;
    } launch;
    if (function->role == LAUNCH) {
        launch.kernel = w[0];
        for (int i = 0; i < 3; i++)
            launch.sizes.grid[i] = (unsigned)w[1 + i], launch.sizes.block[i] = (unsigned)w[4 + i];
        launch.sizes.stream = (void *)w[8];
        data.parameters = (const char *)&launch;
    }
    bool is_recorded = LOAD_RELAXED(teardown_is_on) && calls_enter(function, place % 2, &data);
    result = LOAD_RELAXED(real[place])(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
                                       w[10]);
    if (is_recorded)
        calls_leave(&data);
    return result;
}

#define FOUR(X, n) X(n##0) X(n##1) X(n##2) X(n##3)
#define EIGHT(X, n) FOUR(X, n) X(n##4) X(n##5) X(n##6) X(n##7)
#define HALF(X, n, a, b, c, d) EIGHT(X, n##a) EIGHT(X, n##b) EIGHT(X, n##c) EIGHT(X, n##d)
#define SIXTY_FOUR(X, n) HALF(X, n, 0, 1, 2, 3) HALF(X, n, 4, 5, 6, 7)
#define EACH_PLACE_IN_OCTAL(X)                                                                     \
    SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) SIXTY_FOUR(X, 04)

#define DEFINE(place)                                                                              \
    static int wrapper_##place(PARAMETERS) {                                                       \
        return forward(place, (word[]){a, b, c, d, e, f, g, h, i, j, k});                          \
    }
#define LIST(place) wrapper_##place,
EACH_PLACE_IN_OCTAL(DEFINE)
static driver_function *const wrappers[] = {EACH_PLACE_IN_OCTAL(LIST)};
_Static_assert(COUNT(wrappers) == COUNT(real), "");

static int look_up(const char *name, void **found, int version, uint64_t flags);
static int look_up_v2(const char *name, void **found, int version, uint64_t flags, void *status);

/* By address, since the function that a name stands for depends on the version that is asked. */
static void *wrapper_of(const void *address) {
    for (size_t i = 0; address && i < COUNT(real); i++)
        if (LOAD_RELAXED(real[i]) == address)
            return wrappers[i];
    return !address                    ? NULL
           : address == real_lookup    ? (void *)look_up
           : address == real_lookup_v2 ? (void *)look_up_v2
                                       : NULL;
}

static int replace(int result, void **found) {
    void *wrapper = result || !found ? NULL : wrapper_of(*found);
    if (wrapper)
        *found = wrapper;
    return result;
}

static int look_up(const char *name, void **found, int version, uint64_t flags) {
    return replace(LOAD_RELAXED(real_lookup)(name, found, version, flags), found);
}

static int look_up_v2(const char *name, void **found, int version, uint64_t flags, void *status) {
    return replace(LOAD_RELAXED(real_lookup_v2)(name, found, version, flags, status), found);
}

static void *find_per_thread(void *driver, const char *name, const char *suffix) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    return loader_find(driver, whole);
}

/* With no lock, since the caller may hold the loader's. Threads that race find the same. */
static void find_functions(void) {
    void *driver = real_lookup ? NULL : loader_open_loaded("libcuda.so.1");
    if (!driver)
        return;
    for (size_t i = 0; i < driver_function_count; i++) {
        const char *name = driver_functions[i].name;
        if (driver_functions[i].role == START) /* programs tell the driver's path by its address */
            continue;
        real[2 * i] = loader_find(driver, name);
        real[2 * i + 1] =
            find_per_thread(driver, name, "_ptsz") ?: find_per_thread(driver, name, "_ptds");
    }
    real_lookup_v2 = loader_find(driver, "cuGetProcAddress_v2");
    real_lookup = loader_find(driver, "cuGetProcAddress");
}

void *cuda_wrap(void *library, const char *name, const void *caller) {
    bool is_drivers = !strncmp(name, "cu", 2) && name[2] >= 'A' && name[2] <= 'Z';
    if (!is_drivers || !teardown_is_wanted() || strstr(loader_path_of(caller), "/libcupti"))
        return NULL;
    find_functions();
    return wrapper_of(loader_find(library, name));
}
