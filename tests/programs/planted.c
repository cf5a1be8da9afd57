/* Loops with a planted cause of idleness. Each prints when its loop ran and how long the cause
 * truly took by its own clock. */
#include "common.h"

#include <fcntl.h>
#include <poll.h>

static double loop_start, waited, worked, compiled, unflushed, depended, round_trips;

#define TIMED(total, ...)                                                                          \
    do {                                                                                           \
        double start = seconds();                                                                  \
        __VA_ARGS__;                                                                               \
        total += seconds() - start;                                                                \
    } while (0)

static void print_truth(void) {
    printf("{\"start\": %.9f, \"end\": %.9f, \"host-wait\": %f, \"host-compute\": %f, "
           "\"compile\": %f, \"unflushed\": %f, \"dependency\": %f, \"round-trips\": %f}\n",
           loop_start, seconds(), waited, worked, compiled, unflushed, depended, round_trips);
}

static void begin(double kernel_seconds) {
    if (!context)
        set_up();
    make_kernel_last(kernel_seconds);
    loop_start = seconds();
}

/* The first argument is the loop's length in seconds. */
#define LOOP for (; seconds() < loop_start + argument(0, 1) || (print_truth(), 0);)

static void sleeps(void) {
    begin(0.005);
    LOOP {
        launch();
        finish();
        TIMED(waited, usleep(10000));
    }
}

static void computes(void) {
    begin(0.005);
    LOOP {
        launch();
        finish();
        TIMED(worked, work(0.01));
    }
}

static void sleeps_and_computes(void) {
    begin(0.005);
    LOOP {
        launch();
        finish();
        TIMED(worked, work(0.012));
        TIMED(waited, usleep(8000));
    }
}

/* The recorder does not see poll(), so only the sampled thread states can split this gap. */
static void polls_and_computes(void) {
    begin(0.005);
    LOOP {
        launch();
        finish();
        TIMED(waited, poll(NULL, 0, 10));
        TIMED(worked, work(0.015));
    }
}

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Reads the file named by the second argument, past the page cache. */
static void reads_file(void) {
    size_t size = 16 << 20;
    void *block = aligned_alloc(4096, size);
    int file = open(arguments[1], O_RDONLY | O_DIRECT);
    CHECK(file < 0);
    memset(block, 0, size);
    begin(0.005);
    LOOP {
        launch();
        finish();
        double cpu = cpu_seconds();
        TIMED(waited, for (int i = 0; i < 4; i++) CHECK(pread(file, block, size, 0) <= 0));
        cpu = cpu_seconds() - cpu;
        waited -= cpu;
        worked += cpu;
    }
}

static void rebuilds(void) {
    begin(0.005);
    LOOP {
        cl_program again;
        TIMED(compiled, again = build(source, ""));
        clReleaseProgram(again);
        launch();
        finish();
    }
}

static double duration_of(cl_event event) {
    cl_ulong start, end;
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    clReleaseEvent(event);
    return (end - start) / 1e9;
}

/* The truth is the loop's time less the kernels'. A CPU driver's events give that. A GPU's
 * overstate, so there it is the time of as many kernels run back to back. */
static void reads_each_launch(void) {
    cl_device_type type;
    cl_event event;
    double back_to_back = 0;
    begin(argument(1, 0.0001));
    clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    int on_cpu = type == CL_DEVICE_TYPE_CPU;
    if (on_cpu)
        queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status);
    TIMED(back_to_back, for (int i = 0; i < 2000; i++) launch(); finish());
    loop_start = seconds();
    LOOP {
        TIMED(round_trips, launch_on(queue, kernel, on_cpu ? &event : NULL); read_back());
        round_trips -= on_cpu ? duration_of(event) : back_to_back / 2000;
    }
}

static void sleeps_behind_kernel(void) {
    begin(0.04);
    LOOP {
        launch();
        clFlush(queue);
        usleep(15000);
        finish();
    }
}

/* The wait is hidden behind the kernel and the work is not. */
static void polls_behind_kernel_then_computes(void) {
    begin(0.02);
    LOOP {
        launch();
        clFlush(queue);
        poll(NULL, 0, 12);
        work(0.03);
        finish();
    }
}

static void never_flushes(void) {
    begin(0.005);
    LOOP {
        launch();
        TIMED(unflushed, usleep(10000));
        finish();
    }
}

static void waits_for_user_event(void) {
    begin(0.005);
    LOOP {
        cl_event gate = clCreateUserEvent(context, &status);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &width, NULL, 1, &gate, NULL));
        clFlush(queue);
        TIMED(depended, usleep(10000));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        finish();
        clReleaseEvent(gate);
    }
}

static void *keep_busy(void *unused) {
    for (;;)
        work(1);
    return unused;
}

/* Another thread computes all along, but the one that launches is asleep. */
static void sleeps_beside_busy_thread(void) {
    pthread_t thread;
    set_up();
    pthread_create(&thread, NULL, keep_busy, NULL);
    sleeps();
}

/* Short kernels, far more of them than can be timed. Every tenth is longer, at random. */
static void floods(void) {
    set_up();
    double kernel_ns = argument(1, 20000), host_seconds = argument(2, 0);
    loop_start = seconds();
    LOOP {
        for (int i = 0; i < 16; i++) {
            set_turns(kernel, rand() % 10 ? kernel_ns : 5 * kernel_ns);
            launch();
        }
        finish();
        TIMED(worked, work(host_seconds));
    }
}

MAIN(SCENARIO(sleeps), SCENARIO(computes), SCENARIO(sleeps_and_computes),
     SCENARIO(polls_and_computes), SCENARIO(reads_file), SCENARIO(rebuilds),
     SCENARIO(reads_each_launch), SCENARIO(sleeps_behind_kernel),
     SCENARIO(polls_behind_kernel_then_computes), SCENARIO(never_flushes),
     SCENARIO(waits_for_user_event), SCENARIO(sleeps_beside_busy_thread), SCENARIO(floods))
