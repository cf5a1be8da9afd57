/* Hashes what a CUDA program copies to the host, as CUPTI reports each copy's return.
 *
 * A copy that does not block is waited for there, since its memory may be gone by the next wait. */
#include "core/named_site.h"
#include "core/remedy.h"
#include "cuda/attach.h"
#include "cuda/call.h"
#include "digests.h"
#include "os/loader.h"

#define MAX_CALLBACKS 2048

enum way { LINE, ROWS, VOLUME, UNSEEN };

static const struct reader {
    const char *name;
    enum way way;
    int stream_at;
} readers[] = {
    {"cuMemcpyDtoH_v2", LINE, NONE},
    {"cuMemcpyDtoHAsync_v2", LINE, 24},
    {"cuMemcpy", LINE, NONE},
    {"cuMemcpyAsync", LINE, 24},
    {"cuMemcpy2D_v2", ROWS, NONE},
    {"cuMemcpy2DUnaligned_v2", ROWS, NONE},
    {"cuMemcpy2DAsync_v2", ROWS, 8},
    {"cuMemcpy3D_v2", VOLUME, NONE},
    {"cuMemcpy3DAsync_v2", VOLUME, NONE},
    {"cuMemcpyAtoH_v2", UNSEEN, NONE},
    {"cuMemcpyAtoHAsync_v2", UNSEEN, NONE},
    {"cuMemcpyWithAttributesAsync", UNSEEN, NONE},
    {"cuMemcpy3DWithAttributesAsync", UNSEEN, NONE},
    {"cuMemcpyBatchAsync", UNSEEN, NONE},
    {"cuMemcpyBatchAsync_v2", UNSEEN, NONE},
    {"cuMemcpy3DBatchAsync", UNSEEN, NONE},
    {"cuMemcpy3DBatchAsync_v2", UNSEEN, NONE},
    /* The program can read these with no call at all. */
    {"cuMemAllocManaged", UNSEEN, NONE},
    {"cuMemHostGetDevicePointer_v2", UNSEEN, NONE},
};

static struct {
    const struct reader *reader;
    bool per_thread;
} by_callback[MAX_CALLBACKS];
static int (*synchronize)(void *stream);

static bool is_on_host(const void *address) {
    int attribute = POINTER_MEMORY_TYPE;
    unsigned type = 0;
    return !nvidia.cuPointerGetAttributes(1, &attribute, &(void *){&type}, address) &&
           type <= MEMORY_HOST;
}

/* NULL if that end is on the device. */
static const char *host_address(const struct copy_end *end) {
    bool is_unified = end->type == MEMORY_UNIFIED && is_on_host(end->device);
    return end->type == MEMORY_HOST ? end->host : is_unified ? end->device : NULL;
}

/* False for a copy that is only captured into a graph. */
static bool has_arrived(uint32_t id, const struct callback *data) {
    int at = by_callback[id].reader->stream_at, is_capturing = 0;
    if (at == NONE)
        return true;
    void *stream = pointer_at(data, at);
    if (!stream && by_callback[id].per_thread)
        stream = (void *)STREAM_PER_THREAD;
    return !nvidia.cuStreamIsCapturing(stream, &is_capturing) && !is_capturing &&
           !synchronize(stream);
}

static void add_rows(uint32_t id, const struct callback *data, const char *first, size_t width,
                     size_t height, size_t pitch) {
    uint64_t site = named_stack_hash();
    if (!has_arrived(id, data))
        digests_owe(site, 1);
    else
        for (size_t row = 0; row < height; row++)
            digests_add(site, first + row * pitch, width);
}

static void on_return(void *unused, int domain, uint32_t id, const void *argument) {
    (void)unused;
    const struct callback *data = argument;
    if (domain != DOMAIN_DRIVER || id >= MAX_CALLBACKS || !by_callback[id].reader ||
        data->site == SITE_ENTER || *data->result)
        return;
    enum way way = by_callback[id].reader->way;
    const struct copy_2d *flat = pointer_at(data, 0);
    const struct copy_3d *deep = pointer_at(data, 0);
    if (way == LINE) {
        size_t size = (uintptr_t)pointer_at(data, 16);
        if (size && is_on_host(pointer_at(data, 0)) && !is_on_host(pointer_at(data, 8)))
            add_rows(id, data, pointer_at(data, 0), size, 1, 0);
    } else if (way == ROWS) {
        const char *host = host_address(&flat->to);
        size_t pitch = flat->to_rest[1], offset = flat->to_place[1] * pitch + flat->to_place[0];
        if (host && !host_address(&flat->from))
            add_rows(id, data, host + offset, flat->width, flat->height, pitch);
    } else if (way == UNSEEN || host_address(&deep->to)) {
        digests_owe(named_stack_hash(), 1);
    }
}

static void attach(void) {
    void *subscriber = nvidia_subscribe(on_return) ? nvidia.subscriber : NULL;
    if (subscriber)
        synchronize = loader_find(loader_open_loaded("libcuda.so.1"), "cuStreamSynchronize");
    if (!synchronize) {
        digests_owe(0, 1);
        return;
    }
    for (uint32_t id = 1; id < MAX_CALLBACKS; id++) {
        const char *name = NULL;
        if (nvidia.cuptiGetCallbackName(DOMAIN_DRIVER, id, &name) || !name)
            continue;
        for (const struct reader *each = readers; each < readers + COUNT(readers); each++) {
            if (!nvidia_is_callback_of(name, each->name, &by_callback[id].per_thread))
                continue;
            by_callback[id].reader = each;
            if (nvidia.cuptiEnableCallback(1, subscriber, DOMAIN_DRIVER, id))
                digests_owe(0, 1);
        }
    }
}

static void configure(const struct setting *setting) {
    (void)setting;
    cuda_attach_unrecorded = attach;
}

/* The folder is that of hash-reads, which is always given with this. */
REMEDY("hash-cuda-reads", .configure = configure);
