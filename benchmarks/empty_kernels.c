/* A job for overhead.py: for each number on stdin, launches as many empty kernels, waits for them,
 * and prints the time of one. */
#include "../tests/programs/common.h"

int main(void) {
    set_up();
    cl_kernel empty = clCreateKernel(build("kernel void empty() {}", ""), "empty", &status);
    CHECK(status);
    for (int count; scanf("%d", &count) == 1;) {
        double start = seconds();
        for (int i = 0; i < count; i++)
            launch_on(queue, empty, NULL);
        finish();
        printf("%g\n", (seconds() - start) / count);
        fflush(stdout);
    }
}
