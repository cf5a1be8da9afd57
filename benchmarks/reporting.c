/* Workloads for reporting.py. Each enqueues as many commands as its argument says. */
#include "../tests/programs/common.h"

enum { LAUNCHES_A_STEP = 30, COMMANDS_A_STEP = LAUNCHES_A_STEP + 2 };

static void launches(void) {
    set_up();
    for (long left = argument(0, 1); left > 0; left--)
        launch();
    finish();
}

/* As an eager framework does: the device idles before each launch, in it and after it. */
static void paced(void) {
    set_up();
    set_turns(kernel, 2000);
    for (long left = argument(0, 1); left > 0; left--) {
        launch();
        for (double end = seconds() + 8e-6; seconds() < end;)
            ;
    }
    finish();
}

static void reads(void) {
    set_up();
    for (long left = argument(0, 1); left > 0; left -= 2) {
        launch();
        read_back();
    }
}

/* An upload on a second queue, short kernels of six shapes, and a wait for the result. */
static void step(long number, cl_command_queue uploads, cl_kernel *kernels) {
    static char host[8192];
    cl_event uploaded;
    CHECK(clEnqueueWriteBuffer(uploads, buffer, CL_FALSE, 0, sizeof host, host, 0, 0, &uploaded));
    CHECK(clFlush(uploads));
    for (int i = 0; i < LAUNCHES_A_STEP; i++) {
        size_t items = 4096 << i % 3;
        set_turns(kernels[i % 2], 100 + 50 * (i % 6) + number % 40);
        CHECK(clEnqueueNDRangeKernel(queue, kernels[i % 2], 1, NULL, &items, NULL, i == 0,
                                     i == 0 ? &uploaded : NULL, NULL));
    }
    CHECK(clReleaseEvent(uploaded));
    CHECK(clEnqueueReadBuffer(queue, buffer, number % 2, 0, 4, host, 0, NULL, NULL));
    if (number % 2 == 0)
        finish();
}

static void mixed(void) {
    set_up();
    cl_command_queue uploads = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    cl_kernel kernels[] = {kernel, make_kernel("other")};
    long steps = argument(0, 1) / COMMANDS_A_STEP;
    for (long i = 0; i < steps; i++)
        step(i, uploads, kernels);
}

MAIN(SCENARIO(launches), SCENARIO(mixed), SCENARIO(paced), SCENARIO(reads))
