/* Threads, queues, user events, callbacks, forks and calls at exit, all at once. Its last line is
 * the number of launches in all of its processes. */
#include "common.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define THREADS 6
#define PATIENCE_S 20
#define COUNT(array) (sizeof(array) / sizeof *(array))

static atomic_long *launches;
static atomic_int callbacks_owed;
static atomic_bool crowd_is_done;
static pthread_key_t last_words;
/* reuse-buffers stands back from a context that has user events or many queues. */
static cl_context pooled;
static cl_command_queue pooled_queues[2];
static cl_mem pooled_buffer;

static void launch_counted(cl_command_queue on, size_t size, cl_event after, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &size, NULL, !!after, after ? &after : NULL,
                                 event));
    ++*launches;
}

static cl_command_queue new_queue(cl_context in) {
    cl_command_queue made = clCreateCommandQueueWithProperties(in, device, NULL, NULL);
    CHECK(!made);
    return made;
}

static cl_mem new_buffer(size_t size) {
    cl_mem made = clCreateBuffer(pooled, CL_MEM_READ_WRITE, size, NULL, NULL);
    CHECK(!made);
    return made;
}

static void read_from(cl_command_queue on, cl_mem memory, cl_bool blocking) {
    static _Thread_local char bytes[61];
    CHECK(clEnqueueReadBuffer(on, memory, blocking, 0, sizeof bytes, bytes, 0, NULL, NULL));
}

static void poll_until_done(cl_event event) {
    for (cl_int state = CL_QUEUED; state > CL_COMPLETE; sched_yield())
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
}

/* More than a chunk of records, on a queue of its own and on one that all threads share. */
static void flood(cl_command_queue own) {
    for (int i = 0; i < 9000; i++)
        launch_counted(i % 4 ? own : queue, 64 + i % 7, NULL, NULL);
    CHECK(clFinish(own));
}

static void use_events(cl_command_queue own) {
    for (int i = 0; i < 30; i++) {
        cl_event gate = clCreateUserEvent(context, NULL), done;
        cl_ulong answer;
        launch_counted(own, 1, gate, &done);
        CHECK(clFlush(own));
        CHECK(clGetEventInfo(done, CL_EVENT_REFERENCE_COUNT, sizeof(cl_uint), &answer, NULL));
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        if (i % 2)
            poll_until_done(done);
        else
            CHECK(clWaitForEvents(1, &done));
        CHECK(!clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof answer, &answer, 0));
        CHECK(clReleaseEvent(done) || clReleaseEvent(gate));
    }
}

static void on_done(cl_event event, cl_int state, void *memory) {
    launch_counted(queue, 2, NULL, NULL);
    read_from(pooled_queues[0], pooled_buffer, CL_FALSE);
    CHECK(clReleaseMemObject(new_buffer(64)) || clReleaseMemObject(memory));
    CHECK(clReleaseEvent(clCreateUserEvent(context, NULL)));
    callbacks_owed--;
}

static void use_callbacks(cl_command_queue own) {
    for (int i = 0; i < 150; i++) {
        cl_event done;
        launch_counted(own, 1, NULL, &done);
        read_from(own, buffer, CL_FALSE);
        callbacks_owed++;
        CHECK(clSetEventCallback(done, CL_COMPLETE, on_done, new_buffer(64)));
        CHECK(clReleaseEvent(done));
        CHECK(clReleaseMemObject(new_buffer(64)));
    }
}

/* No two holders may get the same buffer. */
static void churn_buffers(cl_command_queue own) {
    for (long i = 0; i < 100; i++) {
        cl_command_queue on = pooled_queues[i % 2];
        cl_mem memory = new_buffer(64 << i % 3);
        long mark = (long)own + i, *mapped;
        CHECK(clEnqueueWriteBuffer(on, memory, CL_TRUE, 0, sizeof mark, &mark, 0, NULL, NULL));
        mapped = clEnqueueMapBuffer(on, memory, CL_TRUE, CL_MAP_READ, 0, 64, 0, NULL, NULL, NULL);
        CHECK(*mapped != mark);
        CHECK(clEnqueueUnmapMemObject(on, memory, mapped, 0, NULL, NULL));
        CHECK(clRetainMemObject(memory) || clReleaseMemObject(memory));
        CHECK(clReleaseMemObject(memory));
    }
}

static void build_and_sleep(cl_command_queue own) {
    cl_program built = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(built, 1, &device, "", NULL, NULL));
    for (int i = 0; i < 10; i++) {
        cl_kernel made = clCreateKernel(built, i % 2 ? "spin" : "other", NULL);
        launch_on(own, made, NULL);
        ++*launches;
        CHECK(clReleaseKernel(made));
        usleep(100);
    }
    CHECK(clReleaseProgram(built));
}

/* Runs after the recorder has said goodbye to the thread. */
static void launch_at_thread_exit(void *on) { launch_counted(on, 3, NULL, NULL); }

static void *live_briefly(void *on) {
    pthread_setspecific(last_words, on);
    launch_counted(on, 3, NULL, NULL);
    return NULL;
}

static void start_brief_threads(cl_command_queue own) {
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, live_briefly, own));
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void *do_every_job(void *first) {
    static void (*const jobs[])(cl_command_queue) = {
        flood, use_events, use_callbacks, churn_buffers, build_and_sleep, start_brief_threads};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        cl_command_queue own = new_queue(context);
        jobs[((size_t)first + i) % COUNT(jobs)](own);
        CHECK(clFinish(own) || clReleaseCommandQueue(own));
    }
    return NULL;
}

static void use_a_little(void) {
    launch_counted(queue, 4, NULL, NULL);
    read_from(queue, buffer, CL_FALSE);
    CHECK(clReleaseMemObject(new_buffer(64)));
    cl_command_queue own = new_queue(context);
    CHECK(clFinish(queue) || clReleaseCommandQueue(own));
}

static void *outlive_main(void *unused) {
    for (;; usleep(100))
        read_from(queue, buffer, CL_TRUE);
    return unused;
}

/* The child's calls are those of its exit handlers. */
static void fork_and_wait(void) {
    int outcome;
    if (!fork()) {
        alarm(PATIENCE_S);
        exit(0);
    }
    CHECK(wait(&outcome) < 0 || outcome);
}

__attribute__((destructor)) static void tell_launches(void) {
    if (!launches)
        return;
    use_a_little();
    printf("%ld\n", *launches);
}

static void prepare(void) {
    atexit(use_a_little); /* before the recorder's handler is registered, so it runs after that */
    set_up();
    launches =
        mmap(NULL, sizeof *launches, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_key_create(&last_words, launch_at_thread_exit);
    pooled = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (size_t i = 0; i < COUNT(pooled_queues); i++)
        pooled_queues[i] = new_queue(pooled);
    pooled_buffer = new_buffer(64);
}

static void *run_crowd(void *unused) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, do_every_job, (void *)i));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    while (callbacks_owed)
        finish(), usleep(1000);
    crowd_is_done = true;
    return unused;
}

/* Forks only while the other threads rest, because a sanitizer's own locks do not survive more. */
static void crowd(void) {
    prepare();
    read_from(queue, buffer, CL_FALSE);
    fork_and_wait();
    run_crowd(NULL);
    usleep(20000);
    fork_and_wait();
    pthread_t straggler;
    CHECK(pthread_create(&straggler, NULL, outlive_main, NULL) || pthread_detach(straggler));
    usleep(2000);
}

static void forks_in_a_crowd(void) {
    prepare();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_crowd, NULL));
    for (int i = 0; i < 40 && !crowd_is_done; i++)
        fork_and_wait();
    pthread_join(thread, NULL);
}

static int hold_library_list(struct dl_phdr_info *library, size_t size, void *meeting) {
    pthread_barrier_wait(meeting);
    pthread_barrier_wait(meeting);
    return 1;
}

static void *walk_libraries(void *meeting) {
    dl_iterate_phdr(hold_library_list, meeting);
    return NULL;
}

/* glibc leaves the lock of its list of libraries taken in such a child, for good. */
static void forks_during_a_library_walk(void) {
    prepare();
    pthread_t thread;
    pthread_barrier_t meeting;
    pthread_barrier_init(&meeting, NULL, 2);
    CHECK(pthread_create(&thread, NULL, walk_libraries, &meeting));
    pthread_barrier_wait(&meeting);
    fork_and_wait();
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
}

/* Each round has the recorder walk the list of libraries, which the program itself never locks. */
static void *look_up_symbols(void *unused) {
    while (!crowd_is_done)
        dlsym(dlopen("libc.so.6", RTLD_LAZY), "exit");
    return unused;
}

static void forks_to_load_a_library(void) {
    prepare();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, look_up_symbols, NULL));
    for (int i = 0, outcome; i < 100; i++) {
        if (!fork()) {
            alarm(PATIENCE_S);
            _exit(!dlopen("libm.so.6", RTLD_LAZY));
        }
        CHECK(wait(&outcome) < 0 || outcome);
    }
    crowd_is_done = true;
    pthread_join(thread, NULL);
}

static pthread_barrier_t in_callbacks;

/* Meets the other thread's callback, and so holds up whatever call it was run from. */
static void meet_and_release(cl_event event, cl_int state, void *last_of_queue) {
    pthread_barrier_wait(&in_callbacks);
    CHECK(clReleaseCommandQueue(last_of_queue));
    CHECK(clReleaseMemObject(new_buffer(64)));
}

enum { WAIT, FREE, ALLOCATE, OPEN_QUEUE, CLOSE_QUEUE, USER_EVENT, BUILD, CALLS };
struct caller {
    int call;
    cl_command_queue own, doomed;
    cl_mem memory;
    pthread_t thread;
};

static void *call_once(void *given) {
    struct caller *caller = given;
    if (caller->call == WAIT)
        CHECK(clFinish(caller->own));
    else if (caller->call == FREE)
        CHECK(clReleaseMemObject(caller->memory));
    else if (caller->call == ALLOCATE)
        new_buffer(64);
    else if (caller->call == OPEN_QUEUE)
        new_queue(pooled);
    else if (caller->call == CLOSE_QUEUE)
        CHECK(clReleaseCommandQueue(caller->own));
    else if (caller->call == USER_EVENT)
        clCreateUserEvent(pooled, NULL);
    else
        CHECK(clBuildProgram(clCreateProgramWithSource(context, 1, &source, 0, 0), 0, 0, "", 0, 0));
    CHECK(clFlush(queue)); /* runs the callback, if nothing else did */
    return NULL;
}

/* Every pair of calls, each with a callback inside it. Needs a driver with no callback thread. */
static void callbacks_that_meet(void) {
    cl_event over;
    prepare();
    pthread_barrier_init(&in_callbacks, NULL, 2);
    launch_counted(queue, 1, NULL, &over);
    finish();
    for (int pair = 0; pair < 2 * CALLS * CALLS; pair++) {
        struct caller callers[] = {{pair / CALLS % CALLS}, {pair % CALLS}}, *end = callers + 2;
        bool pool_has_one_queue = pair >= CALLS * CALLS;
        alarm(PATIENCE_S);
        pooled = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        for (struct caller *each = callers; each < end; each++) {
            each->doomed = new_queue(pool_has_one_queue ? context : pooled);
            each->own = new_queue(pool_has_one_queue && each > callers ? context : pooled);
            each->memory = new_buffer(64);
            launch_counted(each->doomed, 1, NULL, NULL);
        }
        CHECK(clReleaseMemObject(new_buffer(64)));
        CHECK(!pool_has_one_queue && clReleaseCommandQueue(new_queue(pooled)));
        for (struct caller *each = callers; each < end; each++)
            CHECK(clSetEventCallback(over, CL_COMPLETE, meet_and_release, each->doomed));
        for (struct caller *each = callers; each < end; each++)
            CHECK(pthread_create(&each->thread, NULL, call_once, each));
        for (struct caller *each = callers; each < end; each++)
            pthread_join(each->thread, NULL);
        for (struct caller *each = callers; each < end; each++) {
            cl_uint left = 1;
            clGetCommandQueueInfo(each->doomed, CL_QUEUE_REFERENCE_COUNT, sizeof left, &left, NULL);
            CHECK(left);
        }
    }
}

static void *compile_with_each(void *unused) {
    for (int i = 0; i < 50; i++)
        for (char **path = arguments; *path; path++) {
            int (*compile)(void *, int, void *) =
                dlsym(dlopen(*path, RTLD_LAZY), "nvrtcCompileProgram");
            CHECK(compile(NULL, i, NULL) != i + path - arguments);
        }
    return unused;
}

/* Each argument is an NVRTC that adds its own index to the count of options. */
static void nvrtc(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, compile_with_each, NULL));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    puts("0");
}

/* Only objects that the test driver frees: it keeps contexts, queues and programs for good. */
static void come_and_go(void) {
    for (int i = 0; i < 2000; i++)
        launch_counted(queue, 64 + i % 7, NULL, NULL);
    use_events(queue);
    use_callbacks(queue);
    churn_buffers(queue);
    for (int i = 0; i < 20; i++) {
        CHECK(clReleaseKernel(make_kernel("other")));
        start_brief_threads(queue);
    }
    while (callbacks_owed)
        finish(), usleep(1000);
    CHECK(clFinish(queue) || clFinish(pooled_queues[0]));
}

static void tell_memory(void) {
    long mapped, resident, shared, page = getpagesize();
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(fscanf(sizes, "%ld %ld %ld", &mapped, &resident, &shared) != 3 || fclose(sizes));
    struct mallinfo2 heap = mallinfo2();
    printf("%zu %ld %ld\n", heap.uordblks + heap.hblkhd, mapped * page, (resident - shared) * page);
}

/* A line for each round, with the bytes that are allocated, mapped and privately resident. */
static void rounds(void) {
    prepare();
    for (int i = 0; i < argument(0, 1); i++)
        come_and_go(), tell_memory();
}

MAIN(SCENARIO(crowd), SCENARIO(nvrtc), SCENARIO(rounds), SCENARIO(callbacks_that_meet),
     SCENARIO(forks_to_load_a_library), SCENARIO(forks_in_a_crowd),
     SCENARIO(forks_during_a_library_walk))
