/* The breadth of the API, and the ways a program spreads its work. */
#include "common.h"

#include <signal.h>
#include <sys/wait.h>

static void launches(int count) {
    for (int i = 0; i < count; i++)
        launch();
}

static void CL_CALLBACK do_nothing(void *unused) { (void)unused; }

/* Each transfer's size is its own, so the test can tell them apart. */
static void every_command(void) {
    static char host[1 << 16];
    size_t zero[3] = {0}, box[3] = {8, 4, 1}, row;
    cl_uint pattern[4] = {0};
    cl_event event;
    set_up();
    cl_mem second = clCreateBuffer(context, CL_MEM_READ_WRITE, 1 << 16, NULL, &status);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 16, 16};
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &status);
    cl_mem copy = clCreateImage2D(context, CL_MEM_READ_WRITE, &format, 16, 16, 0, NULL, &status);
    char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
    launch();
    CHECK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    CHECK(clEnqueueNativeKernel(queue, do_nothing, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 100, host, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 200, host, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, buffer, second, 0, 0, 300, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, buffer, pattern, 4, 0, 400, 0, NULL, NULL));
    CHECK(clEnqueueWriteBufferRect(queue, buffer, 1, zero, zero, box, 0, 0, 0, 0, host, 0, 0, 0));
    CHECK(clEnqueueReadBufferRect(queue, buffer, 1, zero, zero, box, 0, 0, 0, 0, host, 0, 0, 0));
    CHECK(clEnqueueCopyBufferRect(queue, buffer, second, zero, zero, box, 0, 0, 0, 0, 0, 0, 0));
    CHECK(clEnqueueWriteImage(queue, image, 1, zero, box, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, 1, zero, box, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueCopyImage(queue, image, copy, zero, zero, box, 0, NULL, NULL));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, buffer, zero, box, 0, 0, NULL, NULL));
    CHECK(clEnqueueCopyBufferToImage(queue, buffer, image, 0, zero, box, 0, NULL, NULL));
    CHECK(clEnqueueFillImage(queue, image, pattern, zero, box, 0, NULL, NULL));
    void *mapped = clEnqueueMapBuffer(queue, buffer, 1, CL_MAP_READ, 0, 500, 0, NULL, NULL, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    mapped = clEnqueueMapImage(queue, image, 1, CL_MAP_READ, zero, box, &row, 0, 0, 0, 0, &status);
    CHECK(clEnqueueUnmapMemObject(queue, image, mapped, 0, NULL, NULL));
    CHECK(clEnqueueMigrateMemObjects(queue, 1, &buffer, 0, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, 1, shared, host, 600, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemFill(queue, shared, pattern, 4, 700, 0, NULL, NULL));
    CHECK(clEnqueueSVMMap(queue, 1, CL_MAP_READ, shared, 800, 0, NULL, NULL));
    CHECK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &event, NULL));
    CHECK(clWaitForEvents(1, &event));
    CHECK(clEnqueueSVMFree(queue, 1, (void **)&shared, NULL, NULL, 0, NULL, NULL));
    CHECK(clFlush(queue));
    finish();
    size_t bad_local = 7, global = 10;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &bad_local, 0, NULL, NULL);
    build("kernel void secret_name(void) { int secret_variable; }\n#error broken on purpose", "");
}

/* At most 48 MiB are held at once, and a retained buffer outlives its first release. */
static void allocates(void) {
    set_up();
    cl_mem kept = clCreateBuffer(context, CL_MEM_READ_WRITE, 16 << 20, NULL, &status);
    clRetainMemObject(kept);
    clReleaseMemObject(kept);
    for (int i = 0; i < 5; i++)
        clReleaseMemObject(clCreateBuffer(context, CL_MEM_READ_WRITE, 32 << 20, NULL, &status));
    launch();
    finish();
}

static void *launch_on_own_queue(void *properties) {
    cl_int code;
    cl_command_queue own = clCreateCommandQueue(context, device, (size_t)properties, &code);
    cl_kernel mine = clCreateKernel(program, "other", &code);
    set_turns(mine, 1000);
    CHECK(clSetKernelArg(mine, 1, sizeof buffer, &buffer));
    for (int i = 0; i < 5000; i++) {
        launch_on(i % 2 ? own : queue, mine, NULL);
        if (i % 100 == 0)
            CHECK(clFinish(own));
    }
    CHECK(clFinish(own));
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    set_up();
    for (size_t i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, launch_on_own_queue,
                       (void *)(i % 2 * CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
    finish();
}

static void out_of_order(void) {
    set_up();
    make_kernel_last(0.0002);
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status);
    launches(2000);
    finish();
}

static void *launch_once(void *unused) {
    launch();
    finish();
    return unused;
}

static void thread_per_launch(void) {
    set_up();
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, launch_once, NULL);
        pthread_join(thread, NULL);
    }
}

static void CL_CALLBACK launch_again(cl_event event, cl_int state, void *done) {
    launch();
    clSetUserEventStatus(done, CL_COMPLETE);
}

static void launches_from_callback(void) {
    cl_event first;
    set_up();
    cl_event done = clCreateUserEvent(context, &status);
    launch_on(queue, kernel, &first);
    CHECK(clSetEventCallback(first, CL_COMPLETE, launch_again, done));
    finish();
    CHECK(clWaitForEvents(1, &done));
    finish();
}

/* The second device's kernel waits for the first's. */
static void two_devices(void) {
    open_device(0);
    cl_command_queue first_queue = queue;
    cl_kernel slow = kernel;
    set_turns(slow, 30000000);
    open_device(1);
    set_turns(kernel, 10000000);
    for (int i = 0; i < 10; i++) {
        cl_event event;
        launch_on(first_queue, slow, &event);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &width, NULL, 1, &event, NULL));
        finish();
    }
}

static void two_drivers(void) {
    for (int i = 0; i < 2; i++) {
        setenv("TEST_PLATFORM", arguments[i], 1);
        set_up();
        launches(3 + i);
        finish();
    }
}

/* 3 launches, then 5 in a child that uses the parent's objects, 2 more, and 7 after an exec. */
static void forks_and_execs(void) {
    set_up();
    launches(3);
    finish();
    if (!fork()) {
        launches(5);
        finish();
        _exit(0);
    }
    wait(NULL);
    launches(2);
    finish();
    execl("/proc/self/exe", "surface", "counts", "7", NULL);
}

static void counts(void) {
    set_up();
    launches(argument(0, 1));
    finish();
    puts("done");
}

static void many_sizes(void) {
    set_up();
    set_turns(kernel, 1000);
    for (width = 1; width <= 20000; width++)
        launch();
    finish();
}

/* A new kernel often lands at the address of the one just released. */
static void alternates_kernels(void) {
    set_up();
    for (int i = 0; i < 30; i++) {
        cl_kernel brief = make_kernel(i % 3 ? "spin" : "other");
        launch_on(queue, brief, NULL);
        finish();
        clReleaseKernel(brief);
    }
}

static void asks_for_events(void) {
    set_up();
    for (int i = 0; i < 50000; i++) {
        cl_event event;
        launch_on(queue, kernel, &event);
        clReleaseEvent(event);
    }
    finish();
}

static void named(void) {
    set_up();
    launch_on(queue, make_kernel(arguments[0]), NULL);
    finish();
}

static void dies(void) {
    set_up();
    launches(20000);
    if (!strcmp(arguments[0], "_exit"))
        _exit(7);
    for (;;) /* LLVM's handler, in PoCL, swallows the first */
        raise(atoi(arguments[0]));
}

static void never_ends(void) {
    set_up();
    set_turns(kernel, 1000000);
    for (int i = 0;; i++) {
        launch();
        finish();
        if (i == 10)
            puts("running"), fflush(stdout);
    }
}

static void hangs_in_kernel(void) {
    set_up();
    set_turns(kernel, 1000000000000);
    launch();
    finish();
}

MAIN(SCENARIO(out_of_order), SCENARIO(every_command), SCENARIO(allocates), SCENARIO(threads),
     SCENARIO(thread_per_launch), SCENARIO(launches_from_callback), SCENARIO(two_devices),
     SCENARIO(two_drivers), SCENARIO(forks_and_execs), SCENARIO(counts), SCENARIO(many_sizes),
     SCENARIO(alternates_kernels), SCENARIO(asks_for_events), SCENARIO(named), SCENARIO(dies),
     SCENARIO(never_ends), SCENARIO(hangs_in_kernel))
