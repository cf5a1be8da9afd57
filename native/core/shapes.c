#include "shapes.h"

#include <string.h>

#include "arena.h"
#include "journal.h"
#include "process.h"
#include "support.h"

#define MOST_SHAPES 16384

static struct kernel_name *names[1024];
static _Atomic(struct shape *) shapes[MOST_SHAPES];
static _Atomic uint32_t name_count, shape_count;

RARE const struct kernel_name *kernel_name_of(const char *text) {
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

static _Atomic(struct shape *) *bucket_of(const struct shape *key) {
    const struct geometry *sizes = &key->geometry;
    uint64_t mixed = sizes->global[0] + sizes->global[1] * 1000003 + sizes->global[2] * 998244353 +
                     sizes->local[0] * 7919 + sizes->local[1] * 104729 + sizes->local[2];
    return &shapes[hash_step(hash_step(key->device, (uintptr_t)key->name), mixed) % MOST_SHAPES];
}

static struct shape *find(const struct shape *key) {
    struct shape *shape = atomic_load_explicit(bucket_of(key), memory_order_acquire);
    while (shape && !shape_is(shape, key->name, key->device, &key->geometry))
        shape = shape->next;
    return shape;
}

static void add_sizes(struct entry *entry, const char *key, const uint64_t *sizes) {
    entry_open_list(entry, key);
    for (int i = 0; i < 3 && sizes[i]; i++)
        entry_int(entry, NULL, (int64_t)sizes[i]);
    entry_close_list(entry);
}

struct shape *shape_add(const struct shape *key, size_t preferred_multiple, size_t largest_group) {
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

struct shape *shape_find(const struct shape *key) {
    struct shape *shape = find(key), bare = {.name = key->name, .device = key->device};
    if (shape || shape_count < MOST_SHAPES)
        return shape;
    return (shape = find(&bare)) ? shape : shape_add(&bare, 0, 0);
}

struct shape *shape_named(const char *name, uint32_t device) {
    struct shape key = {.name = kernel_name_of(name), .device = device};
    return key.name ? shape_add(&key, 0, 0) : NULL;
}
