/* Allocations and releases. The analysis counts references to find when memory is freed. */
#include "command.h"
#include "devices.h"

#define OWN_SIZE UINT64_MAX

static cl_mem allocated(struct call *call, struct driver *driver, cl_context context, cl_mem memory,
                        uint64_t bytes, cl_int status) {
    size_t size = 0;
    if (memory && bytes == OWN_SIZE)
        driver->real.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    if (bytes == OWN_SIZE)
        bytes = size;
    if (context && status != CL_INVALID_CONTEXT)
        call->record->owner = device_of_context(driver, context);
    call->record->value = bytes;
    /* A failure's code takes the place of the size, and the size that of the handle. */
    call->record->handle = memory ? (uintptr_t)memory : bytes;
    call_end(call, status);
    return memory;
}

#define ALLOCATE(name, bytes, ...)                                                                 \
    BEGIN(name, context);                                                                          \
    ENSURE_STATUS(status);                                                                         \
    cl_mem memory = driver->real.name(context, __VA_ARGS__, status);                               \
    return allocated(&call, driver, context, memory, bytes, *status)

cl_mem wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                           cl_int *status) {
    ALLOCATE(clCreateBuffer, size, flags, size, host);
}

cl_mem wrap_clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties,
                                         cl_mem_flags flags, size_t size, void *host,
                                         cl_int *status) {
    ALLOCATE(clCreateBufferWithProperties, size, properties, flags, size, host);
}

/* An image over a buffer takes no memory of its own. */
static uint64_t image_bytes(const cl_image_desc *description) {
    return description && description->buffer ? 0 : OWN_SIZE;
}

cl_mem wrap_clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                          const cl_image_desc *description, void *host, cl_int *status) {
    ALLOCATE(clCreateImage, image_bytes(description), flags, format, description, host);
}

cl_mem wrap_clCreateImageWithProperties(cl_context context, const cl_mem_properties *properties,
                                        cl_mem_flags flags, const cl_image_format *format,
                                        const cl_image_desc *description, void *host,
                                        cl_int *status) {
    ALLOCATE(clCreateImageWithProperties, image_bytes(description), properties, flags, format,
             description, host);
}

cl_mem wrap_clCreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                            size_t width, size_t height, size_t row, void *host, cl_int *status) {
    ALLOCATE(clCreateImage2D, OWN_SIZE, flags, format, width, height, row, host);
}

cl_mem wrap_clCreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                            size_t width, size_t height, size_t depth, size_t row, size_t slice,
                            void *host, cl_int *status) {
    ALLOCATE(clCreateImage3D, OWN_SIZE, flags, format, width, height, depth, row, slice, host);
}

cl_mem wrap_clCreatePipe(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                         cl_uint packets, const cl_pipe_properties *properties, cl_int *status) {
    ALLOCATE(clCreatePipe, (uint64_t)packet_size * packets, flags, packet_size, packets,
             properties);
}

cl_mem wrap_clCreateSubBuffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type,
                              const void *region, cl_int *status) {
    BEGIN(clCreateSubBuffer, buffer);
    ENSURE_STATUS(status);
    cl_mem memory = driver->real.clCreateSubBuffer(buffer, flags, type, region, status);
    return allocated(&call, driver, NULL, memory, 0, *status);
}

void *wrap_clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
    BEGIN(clSVMAlloc, context);
    void *memory = driver->real.clSVMAlloc(context, flags, size, alignment);
    return allocated(&call, driver, context, memory, size,
                     memory ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

#define COUNT_REFERENCE(name)                                                                      \
    BEGIN(name, memory);                                                                           \
    call.record->handle = (uintptr_t)memory;                                                       \
    cl_int status = driver->real.name(memory);                                                     \
    call_end(&call, status);                                                                       \
    return status

cl_int wrap_clRetainMemObject(cl_mem memory) { COUNT_REFERENCE(clRetainMemObject); }

cl_int wrap_clReleaseMemObject(cl_mem memory) { COUNT_REFERENCE(clReleaseMemObject); }

void wrap_clSVMFree(cl_context context, void *memory) {
    BEGIN(clSVMFree, context);
    call.record->handle = (uintptr_t)memory;
    driver->real.clSVMFree(context, memory);
    call_end(&call, CL_SUCCESS);
}

cl_int wrap_clEnqueueSVMFree(cl_command_queue queue, cl_uint count, void *pointers[],
                             void(CL_CALLBACK *free_them)(cl_command_queue, cl_uint, void *[],
                                                          void *),
                             void *data, WAITS) {
    BEGIN_COMMAND(clEnqueueSVMFree);
    command_consider_timing(&command, NULL);
    cl_int status = PASS_ON(clEnqueueSVMFree, count, pointers, free_them, data);
    /* With a function of its own, the program frees them there. */
    for (cl_uint i = 0; status == CL_SUCCESS && !free_them && i < count; i++) {
        struct call freeing;
        call_begin(&freeing, OP_clSVMFree, command.is_programs);
        freeing.record->handle = (uintptr_t)pointers[i];
        call_end(&freeing, CL_SUCCESS);
    }
    return command_end(&command, status, wait_count, wait_list);
}
