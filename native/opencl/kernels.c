#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#include "core/handle_map.h"
#include "core/journal.h"

/* Past this many shapes, new sizes are dropped and launches are kept by name alone. */
#define MOST_SHAPES 16384

struct kernel_name {
    struct kernel_name *next;
    uint32_t id;
    char text[];
};

struct kernel {
    struct handle_node node;
    _Atomic(const struct kernel_name *) name;
    _Atomic(struct shape *) last_shape;
};

static struct handle_map kernels;
static struct kernel_name *names[1024];
static _Atomic(struct shape *) shapes[MOST_SHAPES];
static _Atomic uint32_t name_count, shape_count;

static const struct kernel_name *intern(const char *text) {
    size_t length = strlen(text);
    struct kernel_name **bucket = &names[hash_bytes(0, text, length) % COUNT(names)], *name;
    process_lock();
    for (name = *bucket; name && strcmp(name->text, text);)
        name = name->next;
    if (!name && (name = arena_take(sizeof *name + length + 1))) {
        *name = (struct kernel_name){*bucket, ++name_count};
        memcpy(name->text, text, length + 1);
        *bucket = name;
        struct entry entry;
        entry_begin(&entry, "kernel");
        entry_int(&entry, "id", name->id);
        entry_text(&entry, "name", text);
        entry_write(&entry);
    }
    process_unlock();
    return name;
}

/* Called on creation too, because a new kernel may sit at a released one's address. */
static const struct kernel_name *learn_name(struct driver *driver, cl_kernel handle) {
    size_t size = 0;
    if (!handle || driver->real.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size))
        return NULL;
    char *text = calloc(1, size + 1);
    struct kernel *kernel = handle_find_or_add(&kernels, handle, sizeof *kernel);
    const struct kernel_name *name = NULL;
    if (text && !driver->real.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, size, text, NULL))
        name = intern(text);
    if (kernel)
        kernel->name = name;
    free(text);
    return name;
}

static _Atomic(struct shape *) *bucket_of(const struct shape *key) {
    const struct geometry *sizes = &key->geometry;
    uint64_t mixed = sizes->global[0] + sizes->global[1] * 1000003 + sizes->global[2] * 998244353 +
                     sizes->local[0] * 7919 + sizes->local[1] * 104729 + sizes->local[2];
    return &shapes[hash_step(hash_step(key->device, (uintptr_t)key->name), mixed) % MOST_SHAPES];
}

static bool is_same(const struct shape *shape, const struct kernel_name *name, uint32_t device,
                    const struct geometry *geometry) {
    uint64_t difference = 0;
    for (int i = 0; i < 3; i++)
        difference |= (shape->geometry.global[i] ^ geometry->global[i]) |
                      (shape->geometry.local[i] ^ geometry->local[i]);
    return !difference && shape->name == name && shape->device == device;
}

static struct shape *find(const struct shape *key) {
    struct shape *shape = atomic_load_explicit(bucket_of(key), memory_order_acquire);
    while (shape && !is_same(shape, key->name, key->device, &key->geometry))
        shape = shape->next;
    return shape;
}

static void add_sizes(struct entry *entry, const char *key, const uint64_t *sizes) {
    entry_open_list(entry, key);
    for (int i = 0; i < 3 && sizes[i]; i++)
        entry_int(entry, NULL, (int64_t)sizes[i]);
    entry_close_list(entry);
}

static struct shape *add(const struct shape *key, size_t preferred_multiple, size_t largest_group) {
    process_lock();
    struct shape *shape = find(key);
    if (!shape && (shape = arena_take(sizeof *shape))) {
        *shape = (struct shape){.next = *bucket_of(key),
                                .name = key->name,
                                .id = ++shape_count,
                                .device = key->device,
                                .geometry = key->geometry};
        struct entry entry;
        entry_begin(&entry, "shape");
        entry_int(&entry, "id", shape->id);
        entry_int(&entry, "kernel", shape->name->id);
        add_sizes(&entry, "global", shape->geometry.global);
        add_sizes(&entry, "local", shape->geometry.local);
        entry_int(&entry, "preferred_multiple", (int64_t)preferred_multiple);
        entry_int(&entry, "largest_group", (int64_t)largest_group);
        entry_write(&entry);
        *bucket_of(key) = shape;
    }
    process_unlock();
    return shape;
}

static size_t group_fact(struct driver *driver, cl_kernel kernel, cl_command_queue queue,
                         cl_kernel_work_group_info name) {
    cl_device_id device = NULL;
    size_t value = 0;
    driver->real.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    driver->real.clGetKernelWorkGroupInfo(kernel, device, name, sizeof value, &value, NULL);
    return value;
}

struct shape *shape_of_kernel(struct driver *driver, cl_kernel handle, cl_command_queue queue,
                              uint32_t device, const struct geometry *geometry) {
    struct kernel *kernel = handle_find(&kernels, handle);
    struct shape *last = kernel ? kernel->last_shape : NULL;
    if (last && is_same(last, kernel->name, device, geometry))
        return last;
    struct shape key = {.name = kernel ? kernel->name : NULL,
                        .device = device,
                        .geometry = *geometry},
                 *shape;
    if (!key.name && !(key.name = learn_name(driver, handle)))
        return NULL;
    if ((shape = find(&key))) {
        if (kernel)
            atomic_store_explicit(&kernel->last_shape, shape, memory_order_release);
        return shape;
    }
    if (shape_count < MOST_SHAPES)
        return add(&key,
                   group_fact(driver, handle, queue, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
                   group_fact(driver, handle, queue, CL_KERNEL_WORK_GROUP_SIZE));
    key.geometry = (struct geometry){{0}, {0}};
    return (shape = find(&key)) ? shape : add(&key, 0, 0);
}

struct shape *shape_named(const char *name, uint32_t device) {
    struct shape key = {.name = intern(name), .device = device};
    return key.name ? add(&key, 0, 0) : NULL;
}

static void note_created(struct call *call, struct driver *driver, cl_kernel kernel) {
    const struct kernel_name *name = learn_name(driver, kernel);
    call->record->value = name ? name->id : 0;
}

cl_kernel wrap_clCreateKernel(cl_program program, const char *name, cl_int *status) {
    BEGIN(clCreateKernel, program);
    ENSURE_STATUS(status);
    cl_kernel kernel = driver->real.clCreateKernel(program, name, status);
    note_created(&call, driver, kernel);
    call_end(&call, *status);
    return kernel;
}

cl_kernel wrap_clCloneKernel(cl_kernel original, cl_int *status) {
    BEGIN(clCloneKernel, original);
    ENSURE_STATUS(status);
    cl_kernel kernel = driver->real.clCloneKernel(original, status);
    note_created(&call, driver, kernel);
    call_end(&call, *status);
    return kernel;
}

cl_int wrap_clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *created,
                                     cl_uint *count) {
    BEGIN(clCreateKernelsInProgram, program);
    cl_uint own_count = 0;
    if (created && !count)
        count = &own_count;
    cl_int status = driver->real.clCreateKernelsInProgram(program, room, created, count);
    for (cl_uint i = 0; status == CL_SUCCESS && created && i < *count && i < room; i++)
        note_created(&call, driver, created[i]);
    call_end(&call, status);
    return status;
}

cl_int wrap_clReleaseKernel(cl_kernel kernel) { PLAIN(clReleaseKernel, kernel, kernel); }

__attribute__((noinline, cold)) static cl_int refused(cl_kernel kernel, cl_int status) {
    BEGIN(clSetKernelArg, kernel);
    call_end(&call, status);
    return status;
}

/* Far too frequent to time. Only a failure is recorded. */
cl_int wrap_clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    cl_int status = driver_of(kernel)->real.clSetKernelArg(kernel, index, size, value);
    return status == CL_SUCCESS ? status : refused(kernel, status);
}
