/* Event callbacks. Real drivers run them on a thread of their own, or inside any call that makes
 * progress. This one does both. */
#include <pthread.h>
#include <unistd.h>

#include "driver.h"

struct callback {
    struct callback *next;
    struct object *event;
    void (*notify)(struct object *event, cl_int state, void *data);
    void *data;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct callback *waiting;
static atomic_bool are_in_use;

static struct callback *take_due(void) {
    pthread_mutex_lock(&lock);
    struct callback **link = &waiting, *due;
    while ((due = *link) && !is_complete(due->event))
        link = &due->next;
    if (due)
        *link = due->next;
    pthread_mutex_unlock(&lock);
    return due;
}

void run_due_callbacks(void) {
    static _Thread_local bool is_in_callback;
    if (!are_in_use || is_in_callback)
        return;
    is_in_callback = true;
    for (struct callback *due; (due = take_due()); free(due)) {
        due->notify(due->event, CL_COMPLETE, due->data);
        release(due->event);
    }
    is_in_callback = false;
}

static void *keep_running(void *unused) {
    for (;; usleep(500))
        run_due_callbacks();
    return unused;
}

static cl_int set_callback(struct object *event, cl_int state, void *notify, void *data) {
    pthread_t thread;
    if (!atomic_exchange(&are_in_use, true) && setting("CALLBACK_THREAD", 1) &&
        !pthread_create(&thread, NULL, keep_running, NULL))
        pthread_detach(thread);
    struct callback *callback = malloc(sizeof *callback);
    retain(event);
    pthread_mutex_lock(&lock);
    *callback = (struct callback){waiting, event, notify, data};
    waiting = callback;
    pthread_mutex_unlock(&lock);
    return CL_SUCCESS;
}

static void forget_after_fork(void) { are_in_use = false; }

void add_callback_functions(cl_icd_dispatch *table) {
    pthread_atfork(NULL, NULL, forget_after_fork);
    table->clSetEventCallback = (void *)set_callback;
}
