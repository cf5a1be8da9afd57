#include "activity.h"

#include "core/spool.h"
#include "kernels.h"
#include "miscount.h"
#include "nvidia.h"
#include "os/threads.h"
#include "trace_gate.h"

#define REMEMBERED (1 << 16)
/* Threads may reach us in another order than CUPTI numbered their calls in. */
#define MAX_DISORDER 4096
#define NONE_HEARD (-1)

static struct issued expected[REMEMBERED];
static _Atomic uint32_t correlations[REMEMBERED];
static _Atomic uint64_t expected_count;
static uint64_t first_expected; /* since CUPTI was last attached */
static _Atomic uint32_t counted[1 << 14];
/* The correlation of this wake's first command, or 0 in a job that has always been awake. */
static _Atomic int64_t first_heard;
/* CUPTI reports on whichever thread it likes, so these records have a writer of their own. */
static struct thread writer;
static os_lock writer_lock = OS_LOCK_INIT;

struct seen {
    uint64_t start, end, bytes;
    uint32_t correlation, ordinal;
    bool is_node;
    enum node_kind kind;
    const struct kernel_activity *kernel;
};

void activity_restart(void) {
    first_heard = NONE_HEARD;
    miscount_forget();
}

void activity_renumber(void) {
    os_lock_take(&writer_lock);
    first_heard = NONE_HEARD;
    first_expected = expected_count;
    for (size_t i = 0; i < COUNT(counted); i++)
        STORE_RELAXED(counted[i], 0);
    os_lock_release(&writer_lock);
}

void activity_note_heard(uint32_t correlation) {
    if (LOAD_RELAXED(first_heard) == NONE_HEARD)
        first_heard = correlation;
}

static bool is_from_before_wake(uint32_t correlation) {
    int64_t first = first_heard;
    return first == NONE_HEARD || (first && correlation && (int32_t)(correlation - first) < 0);
}

void activity_note_counted(uint32_t correlation) {
    STORE_RELAXED(counted[correlation % COUNT(counted)], correlation);
}

static bool was_counted(uint32_t correlation) {
    return correlation && LOAD_RELAXED(counted[correlation % COUNT(counted)]) == correlation;
}

NOINLINE struct issued *activity_expect(const struct call *call, uint32_t correlation,
                                        struct stream *stream, const struct replay *replay) {
    uint64_t place = expected_count++ % REMEMBERED;
    struct issued *issued = &expected[place];
    issued->slot = call_is_recorded(call) ? call->slot : 0;
    issued->thread = (uint32_t)call->thread->id;
    issued->site = call->record->site;
    issued->is_graph = replay;
    if (replay) {
        issued->replay = *replay;
        issued->timed_nodes = 0;
        STORE_RELAXED(issued->first_transfer, 0);
    }
    issued->stream = stream;
    issued->start = call->record->start;
    issued->began = issued->ended = 0;
    STORE_RELAXED(issued->stats, NULL);
    STORE_RELAXED(issued->end, issued->start);
    atomic_store_explicit(&correlations[place], correlation, memory_order_release);
    return issued;
}

static uint32_t correlation_at(uint64_t place) {
    return atomic_load_explicit(&correlations[place % REMEMBERED], memory_order_acquire);
}

static struct issued *find_issued(uint32_t correlation, bool *is_forgotten) {
    uint64_t count = expected_count, kept = REMEMBERED - MAX_DISORDER;
    uint64_t oldest = count > first_expected + kept ? count - kept : first_expected;
    uint64_t low = oldest, high = count;
    /* The latest places may be taken and not yet filled, so the search starts short of them. */
    high -= high - low > 64 ? 64 : high - low;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if ((int32_t)(correlation_at(middle) - correlation) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (uint64_t step = 0; step < MAX_DISORDER; step++) {
        if (low + step < count && correlation_at(low + step) == correlation)
            return &expected[(low + step) % REMEMBERED];
        if (low > oldest + step && correlation_at(low - step - 1) == correlation)
            return &expected[(low - step - 1) % REMEMBERED];
    }
    *is_forgotten = oldest > first_expected && low == oldest;
    return NULL;
}

static void write_as(uint64_t thread) {
    writer.id = thread;
    thread_emit(&writer, OP_THREAD, (struct record){.start = now(), .value = thread});
}

static void note_times(uint32_t slot, uint64_t start, uint64_t end) {
    if (start && end >= start) /* one that had not ended has zeros */
        thread_emit(&writer, OP_TIMING, (struct record){.start = start, .end = end, .owner = slot});
}

static void note_resources(struct launch_config *config, const struct kernel_activity *kernel) {
    uint64_t shared = (uint64_t)kernel->static_shared + kernel->dynamic_shared;
    config_note_resources(config, (struct resources){kernel->registers, .shared_bytes = shared});
}

static uint8_t op_without_call(bool is_node, enum node_kind kind) {
    static const char *const kinds[AS_COUNT] = {"kernel", "copy", "write", "read", "fill"};
    static _Atomic uint8_t codes[2][AS_COUNT];
    return operation_code(&codes[is_node][kind], is_node ? "(graph node)" : "(unlisted call)",
                          kinds[kind]);
}

uint8_t op_of_node(enum node_kind kind) { return op_without_call(true, kind); }

static struct launch_config *config_of_seen(const struct seen *seen, const struct stream *stream) {
    const struct kernel_activity *kernel = seen->kernel;
    struct launch_config *config = NULL;
    if (kernel && stream)
        config = config_of_named(kernel->name, stream->device, kernel->grid, kernel->block);
    if (config)
        note_resources(config, kernel);
    return config;
}

/* A command with no call of its own gets one, nested in whatever its thread was doing. */
static void add_command(const struct seen *seen, bool is_node, struct stream *stream,
                        const struct launch_config *config, struct record fields) {
    fields.value = config ? config->id : seen->bytes;
    fields.owner = stream ? LOAD_RELAXED(stream->queue) : 0;
    fields.flags = FLAG_NESTED | FLAG_TIMED;
    uint8_t op = op_without_call(is_node, seen->kind);
    struct record *record = spool_takes_calls() ? thread_claim(&writer) : NULL;
    if (record) {
        *record = fields;
        record_publish(record, op);
        note_times(thread_last_slot(&writer), seen->start, seen->end);
    } else if (seen->kernel && stream) {
        spool_count_unrecorded_launch(stream->device);
    }
}

/* Its transfers and pauses are put first, at their mean lengths, and its kernels take the rest. */
static void time_whole_replay(const struct issued *issued) {
    const struct graph_profile *profile = issued->replay.whole;
    uint64_t span = issued->ended - issued->began, start = issued->began;
    note_times(issued->slot, issued->ended - profile_kernels_time(profile, span), issued->ended);
    uint32_t slot = LOAD_RELAXED(issued->first_transfer);
    for (uint32_t i = 0; slot && i < profile->transfer_count; i++) {
        uint64_t length = profile_transfer_time(profile, i);
        length = length < span ? length : span;
        start = start + length < issued->ended ? start : issued->ended - length;
        thread_emit(&writer, OP_TIMING,
                    (struct record){.start = start,
                                    .end = start + length,
                                    .handle = TIMING_IS_SHARE,
                                    .owner = slot + i});
        start += length;
    }
}

static void widen(struct issued *issued, const struct seen *seen) {
    if (!issued->began || seen->start < issued->began)
        issued->began = seen->start;
    if (seen->end > issued->ended)
        issued->ended = seen->end;
}

static void settle_node(const struct seen *seen, struct issued *issued) {
    const struct graph_profile *whole = issued->replay.whole;
    if (!issued->replay.is_measured)
        return;
    struct launch_config *config = config_of_seen(seen, issued->stream);
    if (!whole) {
        if (writer.id != issued->thread)
            write_as(issued->thread);
        /* Just ahead of the launch, so that whatever waits for that waits for its nodes. */
        add_command(seen, true, issued->stream, config,
                    (struct record){.start = issued->start - 1,
                                    .end = LOAD_RELAXED(issued->end),
                                    .site = issued->site});
    } else if (seen->start && seen->end >= seen->start) {
        widen(issued, seen);
        if (++issued->timed_nodes == whole->kernels + whole->transfer_count)
            time_whole_replay(issued);
    }
    graph_note_node(&issued->replay, LOAD_RELAXED(issued->stream->device),
                    &(struct node){seen->start, seen->end, seen->bytes, config, seen->kind});
}

static void settle(const struct seen *seen) {
    bool is_forgotten = false;
    struct issued *issued =
        seen->correlation ? find_issued(seen->correlation, &is_forgotten) : NULL;
    if (!issued) {
        if (was_counted(seen->correlation) || spool_is_asleep() ||
            is_from_before_wake(seen->correlation))
            return;
        if (seen->kernel && (is_forgotten ? seen->is_node : trace_gate_has_gaps()))
            miscount_note();
        if (!is_forgotten && seen->start) {
            struct stream *stream = stream_of_driver(seen->ordinal);
            add_command(seen, false, stream, config_of_seen(seen, stream),
                        (struct record){.start = seen->start, .end = seen->start});
        }
    } else if (issued->is_graph) {
        settle_node(seen, issued);
    } else if (seen->start) {
        /* A copy may come in parts, and a batch's in any order. The last record stands. */
        widen(issued, seen);
        note_times(issued->slot, issued->began, issued->ended);
        struct timing_stats *stats = atomic_load_explicit(&issued->stats, memory_order_acquire);
        if (stats && seen->end >= seen->start)
            timing_stats_add(stats, seen->end - seen->start);
        if (stats && seen->kernel && issued->is_launch)
            note_resources(config_of_stats(stats), seen->kernel);
    }
}

static void read_one(const void *activity) {
    const struct kernel_activity *kernel = activity;
    const struct transfer_activity *transfer = activity;
    const struct copy_activity *copy = activity;
    const struct peer_copy_activity *peer = activity;
    uint32_t kind = kernel->kind;
    thread_empty_retired(&writer);
    if (kind == ACTIVITY_KERNEL) {
        settle(&(struct seen){kernel->start, kernel->end, 0, kernel->correlation, kernel->device,
                              kernel->graph_node, AS_KERNEL, kernel});
    } else if (kind == ACTIVITY_COPY || kind == ACTIVITY_FILL || kind == ACTIVITY_PEER_COPY) {
        bool is_peer = kind == ACTIVITY_PEER_COPY;
        int as = kind == ACTIVITY_FILL                        ? AS_FILL
                 : transfer->direction == COPY_HOST_TO_DEVICE ? AS_WRITE
                 : transfer->direction == COPY_DEVICE_TO_HOST ? AS_READ
                                                              : AS_COPY;
        settle(&(struct seen){transfer->start, transfer->end, transfer->bytes,
                              is_peer ? peer->correlation : copy->correlation, transfer->device,
                              is_peer ? peer->graph_node : copy->graph_node, as, NULL});
    }
}

void activity_read(uint8_t *buffer, size_t used) {
    os_lock_take(&writer_lock);
    write_as(os_process_id()); /* also dates the chunk, which times alone do not */
    for (void *each = NULL; used && !nvidia.cuptiActivityGetNextRecord(buffer, used, &each);)
        read_one(each);
    os_lock_release(&writer_lock);
}
