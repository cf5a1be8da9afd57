/* Prints everything by which a program could tell that it is watched. */
#include "common.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>

#define SHOW(expression) printf("%s = %ld\n", #expression, (long)(expression))
#define SHOW_COUNT(function, object, name)                                                         \
    do {                                                                                           \
        cl_uint count = 0;                                                                         \
        SHOW(function(object, name, sizeof count, &count, NULL) ?: count);                         \
    } while (0)

static void examine(cl_command_queue own) {
    cl_queue_properties list[8] = {0};
    cl_bitfield flags = 0;
    cl_ulong time = 0;
    cl_event event;
    size_t size = 0;
    if (!own)
        return;
    SHOW(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL) ?: flags);
    SHOW(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    printf("list: %zu bytes, %lu %lu %lu\n", size, list[0], list[1], list[2]);
    launch_on(own, kernel, NULL);
    launch_on(own, kernel, &event);
    SHOW(clFinish(own));
    usleep(50000); /* for the driver's threads to drop their own references */
    SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    SHOW_COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
    SHOW(clReleaseEvent(event));

    /* Held back, so that it is surely unfinished when asked about. */
    cl_event gate = clCreateUserEvent(context, &status);
    SHOW(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &width, NULL, 1, &gate, &event));
    SHOW_COUNT(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT);
    SHOW(clSetUserEventStatus(gate, CL_COMPLETE));
    SHOW(clWaitForEvents(1, &event));
    clReleaseEvent(event);
    clReleaseEvent(gate);
    usleep(50000);
    SHOW_COUNT(clGetCommandQueueInfo, own, CL_QUEUE_REFERENCE_COUNT);
    SHOW(clReleaseCommandQueue(own));
}

static void opencl(void) {
    cl_queue_properties none[] = {0}, plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_queue_properties invalid[] = {0x7777, 1, 0};
    set_up();
    examine(clCreateCommandQueue(context, device, 0, NULL));
    examine(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL));
    cl_queue_properties *lists[] = {NULL, none, plain, profiled, invalid};
    for (int i = 0; i < argument(0, 5); i++) {
        cl_command_queue own =
            clCreateCommandQueueWithProperties(context, device, lists[i], &status);
        SHOW(status);
        examine(own);
    }
    SHOW_COUNT(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT);
    SHOW_COUNT(clGetMemObjectInfo, buffer, CL_MEM_REFERENCE_COUNT);
    SHOW_COUNT(clGetKernelInfo, kernel, CL_KERNEL_REFERENCE_COUNT);
    size_t local = 7, global = 10;
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    SHOW(clSetKernelArg(kernel, 99, sizeof local, &local));
    SHOW(clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, &status) || (SHOW(status), 0));
    SHOW(clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, NULL));
    build("#error no", "");
    SHOW(status);
    fputs("on stderr\n", stderr);
    exit(42);
}

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void process(void) {
    char line[64] = "";
    sigset_t blocked;
    SHOW(errno);
    SHOW(dlerror() != NULL);
    set_up();
    launch();
    finish();
    SHOW(entries("/proc/self/fd"));
    SHOW(entries("/proc/self/task"));
    SHOW(entries("."));
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        printf("%d%d ", sigismember(&blocked, number), action.sa_handler != SIG_DFL);
    }
    SHOW(getenv("LC_CTYPE") != NULL);
    SHOW(dlopen("libnone.so", RTLD_NOW) || dlerror() == NULL || dlerror() != NULL);
    printf("stdin: %s", fgets(line, sizeof line, stdin));
    /* Both depend on who the linker thinks is calling. */
    SHOW(dlopen("libbeside.so", RTLD_NOW) != NULL);
    SHOW(dlsym(RTLD_NEXT, "usleep") == dlsym(RTLD_DEFAULT, "usleep"));
}

MAIN(SCENARIO(opencl), SCENARIO(process))
