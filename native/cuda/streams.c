#include "streams.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/journal.h"
#include "core/thread.h"
#include "nvidia.h"
#include "os/threads.h"

struct context {
    struct handle_node node;
    _Atomic uint32_t device, era;
};

static struct handle_map contexts, streams;
_Atomic(struct stream *) streams_in_use;
static _Atomic uint32_t era = 1, changes, device_of_ordinal[MAX_DEVICES];

static int attribute(int ordinal, int which) {
    int value = 0;
    nvidia.cuDeviceGetAttribute(&value, which, ordinal);
    return value;
}

/* In the words of NVIDIA's OpenCL, so that a GPU is one device to both. */
static void describe(int ordinal, uint32_t id, const char *version) {
    char name[256] = "", pci[48];
    size_t memory = 0;
    nvidia.cuDeviceGetName(name, sizeof name - 1, ordinal);
    nvidia.cuDeviceTotalMem_v2(&memory, ordinal);
    snprintf(pci, sizeof pci, "%04x:%02x:%02x.0", attribute(ordinal, DEVICE_PCI_DOMAIN),
             attribute(ordinal, DEVICE_PCI_BUS), attribute(ordinal, DEVICE_PCI_SLOT));
    struct entry entry;
    entry_begin(&entry, "device");
    entry_int(&entry, "id", id);
    entry_text(&entry, "api", "cuda");
    entry_text(&entry, "name", name);
    entry_text(&entry, "platform", "NVIDIA CUDA");
    entry_text(&entry, "vendor", "NVIDIA Corporation");
    entry_text(&entry, "driver_version", version);
    entry_text(&entry, "library", nvidia.driver_path);
    entry_text(&entry, "pci", pci);
    int64_t uuid[2] = {0};
    if (strstr(name, "MIG") && !nvidia.cuDeviceGetUuid_v2(uuid, ordinal))
        entry_int(&entry, "instance", uuid[0]);
    entry_int(&entry, "type_bits", 4);
    entry_int(&entry, "index", ordinal);
    entry_int(&entry, "compute_units", attribute(ordinal, DEVICE_MULTIPROCESSORS));
    entry_int(&entry, "max_group_size", attribute(ordinal, DEVICE_LARGEST_BLOCK));
    entry_int(&entry, "capability",
              10 * attribute(ordinal, DEVICE_MAJOR) + attribute(ordinal, DEVICE_MINOR));
    entry_int(&entry, "shares_host_memory", attribute(ordinal, DEVICE_INTEGRATED));
    entry_int(&entry, "memory_bytes", (int64_t)memory);
    entry_int(&entry, "max_allocation_bytes", (int64_t)memory);
    entry_write(&entry);
}

static void describe_all(void) {
    /* The file behind libcuda.so.1 is named after the driver's version. */
    char path[PATH_MAX];
    const char *suffix = realpath(nvidia.driver_path, path) ? strstr(basename(path), ".so.") : NULL;
    const char *version = suffix && strchr(suffix + 4, '.') ? suffix + 4 : "";
    int count = 0;
    nvidia.cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count && ordinal < MAX_DEVICES; ordinal++)
        describe(ordinal, device_of_ordinal[ordinal] = process_number_device(), version);
}

NOINLINE uint32_t device_of_current(const void *handle) {
    static os_once once = OS_ONCE_INIT;
    struct context *context = handle_find_or_add(&contexts, handle, sizeof *context);
    if (!context)
        return 0;
    int ordinal = -1;
    if (context->era != LOAD_RELAXED(era) && !nvidia.cuCtxGetDevice(&ordinal) && ordinal >= 0 &&
        ordinal < MAX_DEVICES) {
        os_run_once(&once, describe_all);
        context->device = device_of_ordinal[ordinal];
        context->era = era;
    }
    return LOAD_RELAXED(context->device);
}

void contexts_forget(void) {
    era++;
    changes++;
}

COLD static struct stream *in_use_on(struct stream *stream, uint32_t device, const void *context) {
    if (!stream || !device)
        return NULL;
    if (stream->queue && LOAD_RELAXED(stream->device) == device)
        return stream;
    process_lock();
    if (!stream->queue || stream->device != device) {
        stream->device = device;
        stream->queue = process_add_queue(device, true, "cuda");
    }
    if (!stream->context)
        stream->context = context;
    if (!stream->is_listed) {
        stream->is_listed = true;
        stream->next = streams_in_use;
        streams_in_use = stream;
    }
    process_unlock();
    return stream;
}

static struct stream *stream_at(const void *key) {
    return handle_find_or_add(&streams, key, sizeof(struct stream));
}

NOINLINE static struct stream *look_up(const void *handle, const void *context, bool per_thread) {
    if ((uintptr_t)handle > STREAM_PER_THREAD) {
        struct stream *stream = stream_at(handle);
        uint32_t own = stream ? LOAD_RELAXED(stream->device) : 0;
        return in_use_on(stream, own ? own : device_of_current(context), context);
    }
    uint32_t device = device_of_current(context);
    const void *key = context;
    if (handle ? (uintptr_t)handle == STREAM_PER_THREAD : per_thread) /* no stream's is odd */
        key = (void *)(hash_step((uintptr_t)context, (uintptr_t)&this_thread) | 1);
    return in_use_on(stream_at(key), device, context);
}

/* A thread mostly keeps to one stream, and PyTorch leaves none of the maps in the cache. */
struct stream *stream_find(const void *handle, const void *context, bool per_thread) {
    static _Thread_local struct {
        const void *handle, *context;
        struct stream *stream;
        uint32_t changes;
        bool per_thread;
    } last __attribute__((tls_model("initial-exec")));
    uint32_t changes_now = LOAD_RELAXED(changes);
    if (!last.stream || last.handle != handle || last.context != context ||
        last.per_thread != per_thread || last.changes != changes_now)
        last = (__typeof__(last)){handle, context, look_up(handle, context, per_thread),
                                  changes_now, per_thread};
    return last.stream;
}

void stream_created(const void *handle, const void *context) {
    struct stream *stream = stream_at(handle);
    uint32_t device = device_of_current(context);
    if (!stream)
        return;
    stream->context = context;
    if (stream->device != device) {
        stream->queue = 0;
        stream->device = device;
    }
    stream->life = ALIVE;
    changes++;
}

bool stream_ends_idle(void *handle) {
    struct stream *stream = handle_find(&streams, handle);
    if (!stream || stream->life != ALIVE)
        return false;
    stream->life = DESTROYED;
    return !nvidia.cuStreamQuery(handle);
}

static bool is_idle(const struct stream *stream, const void *context) {
    const void *handle = stream->node.handle;
    if (stream->life == DESTROYED || !stream->context) /* or it only stands for the driver's */
        return true;
    if (stream->context != context || (stream->life == UNHEARD && handle != context))
        return false;
    return !nvidia.cuStreamQuery((void *)(handle == context ? NULL : handle));
}

bool streams_are_idle(const void *context) {
    for (const struct stream *each = streams_in_use; each; each = each->next)
        if (!is_idle(each, context))
            return false;
    return true;
}

struct stream *stream_of_driver(uint32_t ordinal) {
    if (ordinal >= MAX_DEVICES)
        return NULL;
    return in_use_on(stream_at(&device_of_ordinal[ordinal]), device_of_ordinal[ordinal], NULL);
}
