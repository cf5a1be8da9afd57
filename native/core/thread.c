#include "thread.h"

#include <pthread.h>
#include <sys/mman.h>

#include "clock.h"
#include "python_stack.h"
#include "spool.h"
#include "support.h"

_Thread_local struct thread this_thread;

/* An ended thread leaves the rest of its chunk to the next: a thread per task stays cheap. */
static struct leftover {
    struct record *chunk, *next;
    uint64_t first_slot;
} leftovers[16];
static unsigned leftover_count;
/* Emptied chunks, linked through their first record. Shared, so that a thread holds only one. */
static struct record *spares;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static bool has_exit_key;

static void keep_spare(struct record *chunk) {
    pthread_mutex_lock(&lock);
    chunk->handle = (uintptr_t)spares;
    spares = chunk;
    pthread_mutex_unlock(&lock);
}

static struct record *empty_chunk(void) {
    pthread_mutex_lock(&lock);
    struct record *chunk = spares;
    if (chunk)
        spares = (struct record *)(uintptr_t)chunk->handle;
    pthread_mutex_unlock(&lock);
    return chunk ? chunk : spool_map_chunk();
}

RARE void thread_empty_retired(struct thread *thread) {
    while (thread->retired_count) {
        struct record *chunk = thread->retired[--thread->retired_count];
        if (spool_empty_chunk(chunk))
            keep_spare(chunk);
        else
            munmap(chunk, CHUNK_BYTES);
    }
}

static void on_thread_exit(void *argument) {
    struct thread *thread = argument;
    thread->known = false;
    thread_empty_retired(thread);
    if (!thread->chunk)
        return;
    pthread_mutex_lock(&lock);
    bool kept = thread->limit - thread->next > 16 && leftover_count < COUNT(leftovers);
    if (kept)
        leftovers[leftover_count++] =
            (struct leftover){thread->chunk, thread->next, thread->first_slot};
    pthread_mutex_unlock(&lock);
    if (!kept)
        munmap(thread->chunk, CHUNK_BYTES);
    thread->chunk = thread->next = thread->limit = thread->last_call = NULL;
}

static void create_exit_key(void) { has_exit_key = !pthread_key_create(&exit_key, on_thread_exit); }

static struct leftover welcome(struct thread *thread) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    if (has_exit_key)
        pthread_setspecific(exit_key, thread);
    thread->id = spool_announce_thread();
    python_announce_thread();
    thread->random = hash_step(now(), (uintptr_t)thread);
    pthread_mutex_lock(&lock);
    struct leftover found = leftover_count ? leftovers[--leftover_count] : (struct leftover){0};
    pthread_mutex_unlock(&lock);
    return found;
}

RARE bool thread_next_chunk(struct thread *thread) {
    if (!spool_is_running())
        return false;
    struct leftover fresh =
        thread->chunk || thread != &this_thread ? (struct leftover){0} : welcome(thread);
    if (!fresh.chunk) {
        fresh.first_slot = spool_number_chunk();
        fresh.next = fresh.chunk = empty_chunk();
    }
    if (!fresh.chunk)
        return false;
    if (thread->chunk && thread->retired_count < COUNT(thread->retired))
        thread->retired[thread->retired_count++] = thread->chunk;
    thread->chunk = fresh.chunk;
    thread->next = fresh.next;
    thread->limit = fresh.chunk + CHUNK_BYTES / sizeof(struct record);
    thread->first_slot = fresh.first_slot;
    thread->last_call = NULL;
    thread_emit(thread, OP_THREAD,
                (struct record){.start = now(), .value = thread->id, .handle = fresh.first_slot});
    return true;
}

/* The child shares the parent's mappings and must never write to them. */
void thread_after_fork(void) {
    this_thread = (struct thread){.depth = this_thread.depth};
    leftover_count = 0;
    spares = NULL;
    pthread_mutex_init(&lock, NULL);
}
