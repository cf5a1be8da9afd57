/* Questions to the driver wait for the way out, where they cannot come between a call and the
 * number by which CUPTI knows it. */
#include "commands.h"

#include "core/spool.h"
#include "kernels.h"
#include "trace_gate.h"

static struct timing_stats transfer_stats[256];

enum place { ON_DEVICE, PINNED, PAGEABLE };

struct route {
    enum place from, to;
};

/* For a command that was only captured, was empty, or never left the host. */
static uint8_t op_on_host(void) { return OPERATION("(no command)", "argument"); }

static size_t size_at(const struct callback *data, int offset) {
    return (uintptr_t)pointer_at(data, offset);
}

static const struct batch_copy_3d *copies_3d(enum role role, const struct callback *data,
                                             size_t *count) {
    const struct batch_copy_3d *copies = pointer_at(data, role == COPY_3D_BATCH ? 8 : 0);
    *count = !copies ? 0 : role == COPY_3D_BATCH ? size_at(data, 0) : 1;
    return copies;
}

static uint64_t elements_of(const struct batch_copy_3d *copy) {
    return copy->width * copy->height * copy->depth;
}

/* On the way in, where the driver may not be asked anything. */
static uint64_t transfer_size(const struct function *function, const struct callback *data) {
    enum role role = function->role;
    int at = function->size_at;
    uint64_t total = 0;
    if (role == PREFETCH_BATCH || role == COPY_BATCH) {
        const size_t *sizes = pointer_at(data, at);
        for (size_t i = 0; sizes && i < size_at(data, at + 8); i++)
            total += sizes[i];
    } else if (role >= COPY_3D_AS_BATCH) {
        size_t count;
        for (const struct batch_copy_3d *copies = copies_3d(role, data, &count); count--;)
            total += elements_of(&copies[count]);
    } else if (role == COPY_2D) {
        const struct copy_2d *copy = pointer_at(data, 0);
        total = copy ? copy->width * copy->height : 0;
    } else if (role == COPY_3D) {
        const struct copy_3d *copy = pointer_at(data, 0);
        total = copy ? copy->width * copy->height * copy->depth : 0;
    } else if (role >= FILL_2D_8 && role <= FILL_2D_32) {
        total = size_at(data, at) * size_at(data, at + 8) << (role - FILL_2D_8);
    } else {
        total = size_at(data, at) * (role == FILL_32 ? 4 : role == FILL_16 ? 2 : 1);
    }
    return total;
}

static enum place place_of(const void *address) {
    int attribute = POINTER_MEMORY_TYPE;
    unsigned type = 0;
    if (nvidia.cuPointerGetAttributes(1, &attribute, &(void *){&type}, address))
        return PINNED; /* which claims nothing */
    return !type ? PAGEABLE : type == MEMORY_HOST ? PINNED : ON_DEVICE;
}

static enum place place_of_end(const struct copy_end *end) {
    return end->type == MEMORY_HOST      ? place_of(end->host)
           : end->type == MEMORY_UNIFIED ? place_of(end->device)
                                         : ON_DEVICE;
}

static enum place place_in_batch(const struct batch_end *end) {
    return end->type == OPERAND_ARRAY ? ON_DEVICE : place_of(end->address);
}

/* An array is measured in its elements. A packed or video format counts a byte a channel. */
static unsigned element_size(const struct batch_copy_3d *copy) {
    const struct batch_end *end = copy->from.type == OPERAND_ARRAY ? &copy->from : &copy->to;
    struct array_descriptor array;
    if (end->type != OPERAND_ARRAY || nvidia.cuArray3DGetDescriptor_v2(&array, end->address))
        return 1;
    unsigned format = array.format;
    bool is_wide = format == FORMAT_U32 || format == FORMAT_S32 || format == FORMAT_FLOAT;
    bool is_half = format == FORMAT_U16 || format == FORMAT_S16 || format == FORMAT_HALF;
    return array.channels * (is_wide ? 4 : is_half ? 2 : 1);
}

/* Also puts the record's size right, now that arrays can be asked for theirs. */
static struct route route_of_3d_batch(struct record *record, enum role role,
                                      const struct callback *data) {
    size_t count;
    const struct batch_copy_3d *copies = copies_3d(role, data, &count), *largest = copies;
    uint64_t total = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = elements_of(&copies[i]) * element_size(&copies[i]);
        if (size > most)
            most = size, largest = &copies[i];
        total += size;
    }
    record->value = total;
    return (struct route){place_in_batch(&largest->from), place_in_batch(&largest->to)};
}

static struct route route_of_batch(const struct function *function, const struct callback *data) {
    void *const *to = pointer_at(data, 0), *const *from = pointer_at(data, 8);
    const size_t *sizes = pointer_at(data, function->size_at);
    size_t largest = 0;
    for (size_t i = 1; i < size_at(data, function->size_at + 8); i++)
        largest = sizes[i] > sizes[largest] ? i : largest;
    return (struct route){place_of(from[largest]), place_of(to[largest])};
}

static struct route route_of(struct record *record, const struct function *function,
                             const struct callback *data) {
    const struct copy_2d *flat = pointer_at(data, 0);
    const struct copy_3d *deep = pointer_at(data, 0);
    switch (function->role) {
    case WRITE: /* the source comes just before the size */
        return (struct route){place_of(pointer_at(data, function->size_at - 8)), ON_DEVICE};
    case READ:
        return (struct route){ON_DEVICE, place_of(pointer_at(data, 0))};
    case COPY_2D:
        return (struct route){place_of_end(&flat->from), place_of_end(&flat->to)};
    case COPY_3D:
        return (struct route){place_of_end(&deep->from), place_of_end(&deep->to)};
    case COPY_BATCH:
        return route_of_batch(function, data);
    case COPY_3D_AS_BATCH:
    case COPY_3D_BATCH:
        return route_of_3d_batch(record, function->role, data);
    default:
        return (struct route){place_of(pointer_at(data, 8)), place_of(pointer_at(data, 0))};
    }
}

/* After a copy has succeeded. A batch is one command, which goes the way of its largest copy. */
COLD static void transfer_describe(struct record *record, const struct function *function,
                                   const struct callback *data) {
    struct route route = route_of(record, function, data);
    enum place from = route.from, to = route.to;
    if (from != ON_DEVICE && to != ON_DEVICE) {
        record->op = op_on_host();
        return;
    }
    record->flags |= from != ON_DEVICE ? FLAG_WRITES : to != ON_DEVICE ? FLAG_READS : 0;
    if (from == PAGEABLE || to == PAGEABLE)
        record->flags |= FLAG_PAGEABLE;
    /* A write from pageable memory returns once it is staged, and a read only when it is done. */
    bool is_synchronous = function->stream_at == NONE;
    if (function->role < COPY_AS_BATCH &&
        (to == PAGEABLE || (is_synchronous && (to == PINNED || from == PINNED))))
        record->flags |= FLAG_BLOCKING;
}

void *command_stream(const struct function *function, const struct callback *data) {
    if (function->role == LAUNCH_EX) {
        const struct launch_sizes *sizes = pointer_at(data, 0);
        return sizes ? sizes->stream : NULL;
    }
    return function->stream_at == NONE ? NULL : pointer_at(data, function->stream_at);
}

static struct timing_stats *name_launch(struct cuda_call *open, const struct callback *data,
                                        const char *symbol) {
    bool is_ex = open->function->role == LAUNCH_EX;
    const unsigned *sizes = is_ex ? pointer_at(data, 0) : (const void *)(data->parameters + 8);
    struct launch_config *config =
        sizes ? config_of_function(pointer_at(data, is_ex ? 8 : 0), symbol,
                                   LOAD_RELAXED(open->stream->device), sizes, sizes + 3)
              : NULL;
    call_launches(&open->call, config);
    return config ? &config->stats : NULL;
}

COLD static struct timing_stats *size_transfer(struct cuda_call *open,
                                               const struct callback *data) {
    struct record *record = open->call.record;
    record->value = transfer_size(open->function, data);
    uint64_t class = hash_step(record->op * 64u, (uint64_t)__builtin_clzll(record->value | 1));
    return &transfer_stats[class % COUNT(transfer_stats)];
}

/* Also asked on the way out, since another thread may open a window meanwhile. */
static void expect_if_traced(struct cuda_call *open, const struct callback *data) {
    if (open->callback && !open->issued &&
        (open->switches % 2 || open->switches != trace_gate_switches()))
        open->issued = activity_expect(&open->call, data->correlation, open->stream,
                                       open->function->role == GRAPH ? &open->replay : NULL);
}

/* Unless it is recorded whole it is only a marker, and its nodes get records when CUPTI reports. */
NOINLINE static void replay_enter(struct cuda_call *open, const struct callback *data) {
    struct record *record = open->call.record;
    open->replay =
        graph_replay(pointer_at(data, 0), LOAD_RELAXED(open->stream->device), record->start);
    if ((open->holds_gate = open->replay.needs_gate))
        graphs_hold_gate();
    if (open->replay.whole) {
        record->value = open->replay.whole->config->id;
        record->op = OPERATION("cuGraphLaunch", "kernel");
    }
    open->switches = trace_gate_switches();
}

/* Its transfers get a record each, just ahead of it. */
NOINLINE static void whole_replay_leave(struct cuda_call *open) {
    const struct graph_profile *profile = open->replay.whole;
    struct thread *thread = open->call.thread;
    const struct record *launch = open->call.record;
    if (!call_is_recorded(&open->call)) {
        spool_count_unrecorded_launches(open->stream->device, profile->kernels);
        return;
    }
    uint32_t count = profile->transfer_count, first = 0;
    struct record fields = {.start = launch->start - 1,
                            .end = count ? quick_now(&thread->clock) : 0,
                            .owner = launch->owner,
                            .site = launch->site,
                            .flags = FLAG_NESTED};
    for (uint32_t i = 0; i < count; i++) {
        fields.value = profile->groups[i].bytes;
        thread_emit(thread, op_of_node(profile->groups[i].kind), fields);
        first = i ? first : thread_last_slot(thread);
    }
    if (open->issued && count && thread_last_slot(thread) == first + count - 1)
        STORE_RELAXED(open->issued->first_transfer, first);
}

void command_enter(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    struct record *record = open->call.record;
    /* The stream stands for an event that follows its latest command. */
    record->handle = (uintptr_t)(role == RECORD_EVENT ? pointer_at(data, 0) : open->stream);
    if (role > LAST_WORK)
        return;
    if (role == GRAPH) {
        replay_enter(open, data);
        return;
    }
    open->stats = role < GRAPH ? name_launch(open, data, NULL) : size_transfer(open, data);
    if (!open->stats) /* for the kernel's name */
        trace_gate_need_cupti();
    /* CUPTI gives a prefetch no times, so only those of the next command bound it. */
    if (role == PREFETCH || role == PREFETCH_BATCH)
        trace_gate_keep_open();
    open->switches = trace_gate_switches();
    record->flags |= trace_gate_decide(open->stats, record->start);
}

void command_is_heard(struct cuda_call *open, const struct callback *data) {
    activity_note_heard(data->correlation);
    if (open->function->role != GRAPH || open->replay.whole)
        activity_note_counted(data->correlation);
    expect_if_traced(open, data);
}

static bool was_captured(const struct cuda_call *open, const struct callback *data) {
    if (!LOAD_RELAXED(captures_in_progress) && !nvidia.is_late)
        return false;
    void *stream = command_stream(open->function, data);
    if (!stream && open->per_thread)
        stream = (void *)STREAM_PER_THREAD;
    int status = 0;
    return (uintptr_t)stream > STREAM_LEGACY && !nvidia.cuStreamIsCapturing(stream, &status) &&
           status;
}

void command_leave(struct cuda_call *open, const struct callback *data) {
    enum role role = open->function->role;
    struct record *record = open->call.record;
    if (was_captured(open, data) || (role > GRAPH && role <= LAST_WORK && !record->value)) {
        record->op = op_on_host();
        return;
    }
    if (role <= LAST_WORK)
        expect_if_traced(open, data);
    STORE_RELAXED(open->stream->has_work, true);
    if (role == AWAIT_EVENT)
        call_waits_on(&open->call, pointer_at(data, 8));
    if (role < GRAPH && !open->stats)
        open->stats = name_launch(open, data, data->symbol ? data->symbol : "(unnamed)");
    if (role < GRAPH && !call_is_recorded(&open->call))
        spool_count_unrecorded_launch(open->stream->device);
    if (role == GRAPH && open->replay.whole)
        whole_replay_leave(open);
    if (role == WRITE || role == READ || (role >= COPY && role <= LAST_WORK))
        transfer_describe(record, open->function, data);
    if (open->stats && open->issued && record->flags & FLAG_TIMED) {
        STORE_RELAXED(open->stats->measured, true);
        open->issued->is_launch = role < GRAPH;
        atomic_store_explicit(&open->issued->stats, open->stats, memory_order_release);
    }
}
