/* Each scenario has one flaw, and is cured if its first argument is 1. The test driver takes a
 * kernel's turns as nanoseconds. */
#include "common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>

#define CURED (argument(0, 0) == 1)
#define FOR_A_WHILE for (double end = seconds() + 0.5; seconds() < end || (finish(), 0);)

static char host[16 << 20];

static void begin(double kernel_seconds) {
    set_up();
    width = 1 << 16;
    set_turns(kernel, kernel_seconds * 1e9);
}

static cl_mem allocate(size_t size) {
    return clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
}

static void healthy(void) {
    begin(0.005);
    FOR_A_WHILE {
        launch();
        finish();
    }
}

static void host_sleep(void) {
    begin(0.005);
    FOR_A_WHILE {
        launch();
        usleep(CURED ? 3000 : 15000); /* the sleep */
        finish();
    }
}

static void host_bound(void) {
    begin(0.01);
    FOR_A_WHILE {
        launch();
        if (!CURED)
            finish();
        work(0.009);
        finish();
    }
}

static void *work_briefly(void *unused) { return work(0.02), unused; }
static void *wait_briefly(void *unused) { return poll(NULL, 0, 20), unused; }

static void with_helper(void *(*helper)(void *)) {
    begin(0.025);
    FOR_A_WHILE {
        pthread_t thread;
        launch();
        if (!CURED)
            finish();
        pthread_create(&thread, NULL, helper, NULL);
        pthread_join(thread, NULL);
        finish();
    }
}

static void host_bound_on_another_thread(void) { with_helper(work_briefly); }
static void lock_wait(void) { with_helper(wait_briefly); }

static void io_bound(void) {
    FILE *slow = popen("while sleep 0.02; do echo || exit; done 2>/dev/null", "r");
    begin(CURED ? 0.03 : 0.005);
    FOR_A_WHILE {
        launch();
        fgetc(slow);
        finish();
    }
    pclose(slow);
}

static void io_bound_on_cached_file(void) {
    int file = open("cached", O_RDWR | O_CREAT, 0600);
    CHECK(write(file, host, sizeof host) < 0);
    begin(0.005);
    FOR_A_WHILE {
        launch();
        finish();
        for (int i = 0; i < (CURED ? 0 : 10); i++)
            CHECK(pread(file, host, sizeof host, 0) < 0);
    }
}

static void sync_every_step(void) {
    begin(30e-6);
    FOR_A_WHILE {
        for (int i = 0; i < 200; i++) {
            launch();
            if (!CURED)
                finish();
        }
        finish();
    }
}

static void small_readback(void) {
    begin(30e-6);
    FOR_A_WHILE {
        for (int i = 0; i < (CURED ? 200 : 1); i++)
            launch();
        read_back(); /* the read */
    }
}

/* The wait comes a launch after the read, as in OpenMM. */
static void small_readback_awaited_later(void) {
    begin(0);
    FOR_A_WHILE {
        cl_event read;
        set_turns(kernel, 40000);
        launch();
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 4, host, 0, NULL, &read));
        set_turns(kernel, 1000);
        launch();
        if (CURED)
            work(20e-6);
        else
            CHECK(clWaitForEvents(1, &read));
        clReleaseEvent(read);
    }
}

/* Needs a driver that holds work. Only the last enqueue wants a flush. */
static void missing_flush(void) {
    begin(0.01);
    FOR_A_WHILE {
        launch();
        if (CURED)
            clFlush(queue);
        work(0.009);
        finish();
    }
}

static void launch_bound(void) {
    begin(CURED ? 200e-6 : 2e-6);
    FOR_A_WHILE {
        for (int i = 0; i < 500; i++) {
            launch();
            for (double next = seconds() + 8e-6; seconds() < next;) /* as long as a real launch */
                ;
        }
        finish();
    }
}

static void repeated_build(void) {
    begin(0.01);
    FOR_A_WHILE {
        if (!CURED)
            build(source, "");
        launch();
        finish();
    }
}

static void builds_for_each_value(void) {
    char options[32];
    begin(0.01);
    FOR_A_WHILE {
        snprintf(options, sizeof options, "-DVALUE=%d", rand());
        if (!CURED)
            build(source, options);
        launch();
        finish();
    }
}

static void builds_each_kernel_once(void) {
    char name[32];
    begin(0.01);
    FOR_A_WHILE {
        snprintf(name, sizeof name, "kernel_%d", rand());
        program = build(name, "");
        cl_kernel once = make_kernel(name);
        set_turns(once, 10000000);
        launch_on(queue, once, NULL);
        finish();
    }
}

static void kernel_churn(void) {
    begin(50e-6);
    FOR_A_WHILE {
        for (int i = 0; i < 200; i++) {
            cl_kernel used = CURED ? kernel : make_kernel("spin");
            launch_on(queue, used, NULL);
            if (!CURED)
                clReleaseKernel(used);
        }
        finish();
    }
}

static void buffer_churn(void) {
    begin(50e-6);
    FOR_A_WHILE {
        for (int i = 0; i < 200; i++) {
            cl_mem scratch = CURED ? NULL : allocate(4096);
            launch();
            if (scratch)
                clReleaseMemObject(scratch);
        }
        finish();
    }
}

static void transfer_bound(void) {
    begin(0.001);
    cl_mem frame = allocate(sizeof host);
    FOR_A_WHILE {
        launch();
        finish();
        if (!CURED) {
            CHECK(clEnqueueReadBuffer(queue, frame, CL_TRUE, 0, sizeof host, host, 0, 0, 0));
            CHECK(clEnqueueWriteBuffer(queue, frame, CL_TRUE, 0, sizeof host, host, 0, 0, 0));
        }
    }
}

static void many_small_writes(void) {
    begin(0.0005);
    FOR_A_WHILE {
        for (int i = 0; i < (CURED ? 1 : 40); i++)
            CHECK(
                clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, CURED ? 2560 : 64, host, 0, 0, 0));
        launch();
    }
}

static void run_with_sizes(size_t global, size_t local) {
    begin(0.005);
    FOR_A_WHILE {
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, 0, &global, local ? &local : 0, 0, 0, 0));
        finish();
    }
}

static void narrow_kernel(void) { run_with_sizes(CURED ? 1 << 16 : 128, 0); }
static void poor_local_size(void) { run_with_sizes(1 << 16, CURED ? 64 : 1); }
static void prime_global_size(void) { run_with_sizes(CURED ? 65600 : 65537, 0); }

static void run_with_memory(double share_of_limit, int buffers) {
    cl_ulong limit;
    begin(0.005);
    clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof limit, &limit, NULL);
    for (int i = 0; i < buffers; i++)
        allocate(limit * share_of_limit);
    FOR_A_WHILE {
        launch();
        finish();
    }
}

static void allocation_capped(void) { run_with_memory(0.99, CURED ? 3 : 1); }
static void memory_pressure(void) { run_with_memory(0.5, CURED ? 6 : 9); }

static void spin_wait(void) {
    begin(0.005);
    FOR_A_WHILE {
        cl_event event;
        launch_on(queue, kernel, &event);
        for (cl_int state = CL_QUEUED; !CURED && state != CL_COMPLETE;)
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        clWaitForEvents(1, &event);
    }
}

static void slow_warm_up(void) {
    work(CURED ? 0 : 1.6);
    healthy();
}

/* Needs two GPUs. */
static void idle_device(void) {
    if (CURED) {
        open_device(1);
        launch();
        finish();
    }
    healthy();
}

static void then_on_the_host(void) {
    if (status)
        work(0.3);
    else
        healthy();
}

static void failed_build(void) {
    set_up();
    build(CURED ? source : "#error cl_khr_fp64 is missing", ""); /* the build */
    then_on_the_host();
}

static void failed_allocation(void) {
    set_up();
    allocate(CURED ? 1 << 20 : 1ull << 40);
    then_on_the_host();
}

static void harmless_trial_build(void) {
    set_up();
    build("#error only a trial", "");
    healthy();
}

/* Multiplies mapped buffers with the system's OpenBLAS. */
static void host_offload(void) {
    void (*multiply)(int, int, int, int, int, int, float, void *, int, void *, int, float, void *,
                     int) = dlsym(dlopen("libopenblas.so.0", RTLD_NOW), "cblas_sgemm");
    int n = 1024, row_major = 101, as_it_is = 111;
    begin(argument(1, 0.002));
    cl_mem matrices = allocate(3 * 4 * n * n);
    launch();
    finish();
    FOR_A_WHILE {
        if (CURED) {
            launch();
            finish();
            continue;
        }
        float *a = clEnqueueMapBuffer(queue, matrices, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                      3 * 4 * n * n, 0, NULL, NULL, &status);
        multiply(row_major, as_it_is, as_it_is, n, n, n, 1, a, n, a + n * n, n, 0, a + 2 * n * n,
                 n);
        CHECK(clEnqueueUnmapMemObject(queue, matrices, a, 0, NULL, NULL));
    }
}

static void *do_nothing(void *unused) { return unused; }

static void keeps_starting_threads(void) {
    for (double end = seconds() + 4; seconds() < end; work(0.0003)) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++)
            CHECK(pthread_create(&threads[i], NULL, do_nothing, NULL));
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
    }
}

static void only_looks(void) { set_up(); }

static void stages(void) {
    puts("stage: prompt"), fflush(stdout);
    healthy();
    puts("stage: sampling"), fflush(stdout);
    work(0.5);
    puts("stage: generation"), fflush(stdout);
    kernel = make_kernel("other");
    set_turns(kernel, 2000000);
    FOR_A_WHILE {
        launch();
        usleep(8000);
        finish();
    }
}

MAIN(SCENARIO(small_readback_awaited_later), SCENARIO(builds_each_kernel_once), SCENARIO(healthy),
     SCENARIO(host_sleep), SCENARIO(host_bound), SCENARIO(host_bound_on_another_thread),
     SCENARIO(lock_wait), SCENARIO(io_bound), SCENARIO(io_bound_on_cached_file),
     SCENARIO(sync_every_step), SCENARIO(small_readback), SCENARIO(missing_flush),
     SCENARIO(launch_bound), SCENARIO(repeated_build), SCENARIO(builds_for_each_value),
     SCENARIO(kernel_churn), SCENARIO(buffer_churn), SCENARIO(transfer_bound),
     SCENARIO(many_small_writes), SCENARIO(narrow_kernel), SCENARIO(poor_local_size),
     SCENARIO(prime_global_size), SCENARIO(allocation_capped), SCENARIO(memory_pressure),
     SCENARIO(spin_wait), SCENARIO(slow_warm_up), SCENARIO(idle_device), SCENARIO(failed_build),
     SCENARIO(failed_allocation), SCENARIO(harmless_trial_build), SCENARIO(host_offload),
     SCENARIO(only_looks), SCENARIO(stages), SCENARIO(keeps_starting_threads))
