/* Steps like a simulation's, until as many commands as the argument says are enqueued: an upload on
 * a second queue, 30 short kernels of six shapes, and a wait for the result. */
#include "../tests/programs/common.h"

enum { LAUNCHES_A_STEP = 30, COMMANDS_A_STEP = LAUNCHES_A_STEP + 2 };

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

int main(int count, char **given) {
    arguments = given + 1;
    set_up();
    cl_command_queue uploads = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    cl_kernel kernels[] = {kernel, make_kernel("other")};
    for (long i = 0; i < argument(0, 1e6) / COMMANDS_A_STEP; i++)
        step(i, uploads, kernels);
}
