/* Reaches the driver as CUDA's runtime does, by dlsym and cuGetProcAddress, so that a program need
 * not be linked to it. FUNCTIONS lists those that the program calls. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
typedef int function(WORDS);
typedef int lookup(const char *name, void **found, int version, long flags, void *status);

static function *find(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *found = dlsym(driver, name);
    if (!strcmp(name, "cuLaunchKernel"))
        ((lookup *)dlsym(driver, "cuGetProcAddress_v2"))(name, &found, 12000, 0, NULL);
    return found;
}

#define X(name)                                                                                    \
    __attribute__((visibility("hidden"))) int name(WORDS) {                                        \
        static _Atomic(function *) real;                                                           \
        if (!real)                                                                                 \
            real = find(#name);                                                                    \
        return atomic_load(&real)(a, b, c, d, e, f, g, h, i, j, k);                                \
    }
FUNCTIONS
