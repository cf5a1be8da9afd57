/* What the OpenCL test programs share.
 * TEST_PLATFORM picks the platform by a part of its name, and TEST_DEVICE the device's index.
 * TEST_WIDTH is the kernels' global size. */
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "scenarios.h"

/* The test driver takes `turns` as nanoseconds. */
static const char *source =
    "kernel void spin(ulong turns, global uint *out) {"
    "  uint x = get_global_id(0);"
    "  for (ulong i = 0; i < turns; i++) x = (x ^ x >> 7) * 1664525u + 1013904223u;"
    "  if (get_global_id(0) == 0 || x == 12345) out[0] = x; }"
    "kernel void other(ulong turns, global uint *out) { out[1] = turns; }";

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;
static cl_int status;
static size_t width = 1;

static inline cl_program build(const char *text, const char *options) {
    cl_program built = clCreateProgramWithSource(context, 1, &text, NULL, &status);
    CHECK(status);
    status = clBuildProgram(built, 1, &device, options, NULL, NULL);
    return built;
}

static inline void set_turns(cl_kernel which, cl_ulong turns) {
    CHECK(clSetKernelArg(which, 0, sizeof turns, &turns));
}

static inline cl_kernel make_kernel(const char *name) {
    cl_kernel made = clCreateKernel(program, name, &status);
    CHECK(status);
    set_turns(made, 1);
    CHECK(clSetKernelArg(made, 1, sizeof buffer, &buffer));
    return made;
}

static inline void open_device(int index) {
    cl_platform_id platforms[16];
    cl_device_id devices[16];
    cl_uint count;
    const char *wanted = getenv("TEST_PLATFORM");
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = count; i--;) {
        char name[256];
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (!wanted || strstr(name, wanted))
            platform = platforms[i];
    }
    CHECK(!platform);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 16, devices, NULL));
    device = devices[index];
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);
    buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 1 << 16, NULL, &status);
    CHECK(status);
    program = build(source, "");
    CHECK(status);
    kernel = make_kernel("spin");
}

static inline void set_up(void) {
    width = getenv("TEST_WIDTH") ? (size_t)atol(getenv("TEST_WIDTH")) : width;
    open_device(getenv("TEST_DEVICE") ? atoi(getenv("TEST_DEVICE")) : 0);
}

static inline void launch_on(cl_command_queue on, cl_kernel which, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(on, which, 1, NULL, &width, NULL, 0, NULL, event));
}

static inline void launch(void) { launch_on(queue, kernel, NULL); }

static inline void finish(void) { CHECK(clFinish(queue)); }

static inline void read_back(void) {
    cl_uint value;
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
}

/* Makes the kernel last about this long on whichever device this is. */
static inline void make_kernel_last(double duration) {
    double turns = 1000, took = 0;
    launch();
    finish();
    while (took < 0.004) {
        set_turns(kernel, turns *= 4);
        took = 1e9;
        for (int i = 0; i < 3; i++) {
            double start = seconds();
            launch();
            finish();
            took = seconds() - start < took ? seconds() - start : took;
        }
    }
    set_turns(kernel, turns * duration / took);
}
