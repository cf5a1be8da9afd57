/* Attaches the library at the path CUPTI, which calls back at each launch, and traces only while
 * the program asks it to. */
#include <dlfcn.h>
#include <stdlib.h>

#define CALL(name, ...)                                                                            \
    if (((int (*)())dlsym(dlopen(CUPTI, RTLD_NOW), #name))(__VA_ARGS__))                           \
    abort()

enum { DRIVER = 1, KERNELS = 10, LAUNCH = 307, GRAPH_LAUNCH = 514, LAUNCH_EX = 652 };

static void ignore(void) {}

static void lend(void **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(*size = 256 << 10);
    *most_records = 0;
}

int InitializeInjection(void) {
    void *subscriber;
    CALL(cuptiSubscribe, &subscriber, ignore, NULL);
    CALL(cuptiEnableCallback, 1, subscriber, DRIVER, LAUNCH);
    CALL(cuptiEnableCallback, 1, subscriber, DRIVER, GRAPH_LAUNCH);
    CALL(cuptiEnableCallback, 1, subscriber, DRIVER, LAUNCH_EX);
    return 1;
}

void start_tracing(void) {
    CALL(cuptiActivityRegisterCallbacks, lend, ignore);
    CALL(cuptiActivityEnable, KERNELS);
}

/* Not for a program that has graphs: see native/cuda/teardown.c. */
void leave(void) {
    CALL(cuptiActivityDisable, KERNELS);
    CALL(cuptiActivityFlushAll, 0);
    CALL(cuptiFinalize);
}
