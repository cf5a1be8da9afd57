/* The little of CUDA's, CUPTI's and NVTX's binary interfaces that the recorder uses, so that
 * building it needs nothing from NVIDIA. tests/cuda/abi_check.c holds each line to their headers.
 *
 * CUPTI names a new version of a record in most releases, and has so far only added to the end. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What cuptiGetVersion gives for CUDA 11.8 to 12.1 alike, and would for 14.0. */
#define OLDEST_CUPTI 18
/* CUDA 12.6's. Older ones are known to crash if they are restarted under a graph. */
#define OLDEST_CUPTI_TO_SAMPLE_GRAPHS 24
/* The only ones with which a teardown has been tested. Before 12.6's it is known to crash. */
#define OLDEST_CUPTI_TO_TEAR_DOWN 130000
#define FIRST_UNKNOWN_CUPTI 140000

enum { RESULT_OUT_OF_MEMORY = 2, RESULT_DEINITIALIZED = 4, RESULT_NOT_READY = 600 };
enum { RESULT_CAPTURE_SPOILED = 901, RESULT_CAPTURE_UNJOINED = 904 };
enum { RESULT_NO_CUPTI = 15, RESULT_HAS_SUBSCRIBER = 39 };
enum { STREAM_LEGACY = 1, STREAM_PER_THREAD = 2 };
enum { MEMORY_HOST = 1, MEMORY_UNIFIED = 4, POINTER_MEMORY_TYPE = 2, POINTER_BUFFER_ID = 7 };
enum { OPERAND_ARRAY = 2 };
enum { FORMAT_U16 = 2, FORMAT_U32 = 3, FORMAT_S16 = 9, FORMAT_S32 = 10 };
enum { FORMAT_HALF = 16, FORMAT_FLOAT = 32 };
enum {
    DEVICE_LARGEST_BLOCK = 1,
    DEVICE_MULTIPROCESSORS = 16,
    DEVICE_INTEGRATED = 18,
    DEVICE_PCI_BUS = 33,
    DEVICE_PCI_SLOT = 34,
    DEVICE_PCI_DOMAIN = 50,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76
};
enum { DOMAIN_RESOURCE = 3, RESOURCE_INIT_FINISHED = 5, RESOURCE_MODULE_LOADED = 6 };
enum { DOMAIN_DRIVER = 1, SITE_ENTER = 0, FLUSH_FORCED = 1 };
enum { ACTIVITY_COPY = 1, ACTIVITY_FILL = 2, ACTIVITY_KERNEL = 10, ACTIVITY_PEER_COPY = 22 };
enum { COPY_HOST_TO_DEVICE = 1, COPY_DEVICE_TO_HOST = 2 };

struct callback {
    int site;
    const char *function;
    const char *parameters;
    const int *result;
    const char *symbol;
    void *context;
    uint32_t context_number;
    uint64_t *scratch;
    uint32_t correlation;
};

struct module_callback {
    void *unused[2];
    const struct cubin {
        uint32_t number;
        size_t size;
        const char *image;
    } *module;
};

struct launch_sizes {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
};

struct copy_end {
    int type;
    const void *host, *device;
};

struct copy_2d {
    size_t from_place[2];
    struct copy_end from;
    size_t from_rest[2], to_place[2];
    struct copy_end to;
    size_t to_rest[2], width, height;
};

struct copy_3d {
    size_t from_place[4];
    struct copy_end from;
    size_t from_rest[4], to_place[4];
    struct copy_end to;
    size_t to_rest[4], width, height, depth;
};

struct batch_end {
    int type;
    const void *address; /* or the array */
    size_t rest[3];
};

struct batch_copy_3d {
    struct batch_end from, to;
    size_t width, height, depth;
    int rest[2];
};

struct array_descriptor {
    size_t extent[3];
    unsigned format, channels, flags;
};

struct kernel_activity {
    uint32_t kind;
    uint16_t cache, registers;
    uint32_t unused[2];
    uint64_t start, end, completed;
    uint32_t device, context, stream;
    uint32_t grid[3], block[3], static_shared, dynamic_shared, local[2], correlation;
    int64_t grid_number;
    const char *name;
    uint64_t unused_too[4], graph_node;
};

struct transfer_activity {
    uint32_t kind;
    uint8_t direction, unused[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream;
};

/* Copies and fills. */
struct copy_activity {
    uint8_t head[44];
    uint32_t correlation;
    uint64_t unused[2], graph_node;
};

struct peer_copy_activity {
    uint8_t head[44];
    uint32_t ends[4], correlation;
    uint64_t unused, graph_node;
};

enum { NVTX_CALLBACKS = 1, NVTX_CORE = 1, NVTX_DOMAINS = 5 };
enum { NVTX_PUSH_EX = 8, NVTX_PUSH = 9, NVTX_PUSH_WIDE = 10, NVTX_POP = 11 };
enum { NVTX_DOMAIN_PUSH = 4, NVTX_DOMAIN_POP = 5, NVTX_REGISTER_STRING = 10 };
enum { NVTX_TEXT = 1, NVTX_REGISTERED = 3 };

struct nvtx_event {
    uint64_t unused[4];
    int32_t message_type;
    const char *message;
};

struct nvtx_callbacks {
    size_t size;
    int (*table_of)(int module, void (****table)(void), unsigned *last);
};
