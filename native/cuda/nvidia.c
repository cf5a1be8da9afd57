#include "nvidia.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/libraries.h"
#include "os/files.h"

struct nvidia nvidia;

/* From a folder of Python packages, and from the folder of a toolkit's libcudart. These are for
 * the program's own folders. machine/cupti.py searches the rest, for WHYIDLE_CUPTI_FOUND. */
static const char *const in_packages[] = {"nvidia/cu13/lib/libcupti.so.13",
                                          "nvidia/cuda_cupti/lib/libcupti.so.12"};
static const char *const in_toolkit[] = {"", "../extras/CUPTI/lib64/", "../../cuda_cupti/lib/"};

struct search {
    const char *part;
    char path[MAX_PATH_BYTES];
};

static bool has_part(const char *path, uintptr_t bias, struct span span, void *argument) {
    (void)bias, (void)span;
    struct search *search = argument;
    if (!strstr(path, search->part) || strstr(path, "/libwhyidle"))
        return false;
    return snprintf(search->path, sizeof search->path, "%s", path);
}

/* Where `part` is in the path of the first loaded library that has it. */
static char *find_loaded(struct search *search, const char *part) {
    search->part = part;
    return loader_walk(has_part, search) ? strstr(search->path, part) : NULL;
}

bool nvidia_has_loaded(const char *part_of_path) {
    struct search search;
    return find_loaded(&search, part_of_path);
}

void *nvidia_loaded_cupti(void) {
    struct search search;
    return find_loaded(&search, "/libcupti") ? loader_open_loaded(search.path) : NULL;
}

void nvidia_explain(const char *what, int result) {
    const char *name = "an unknown error";
    nvidia.cuptiGetResultString(result, &name);
    snprintf(nvidia.refusal, sizeof nvidia.refusal, "%s gave %s (%d)", what, name ? name : "",
             result);
}

#define FIND(name, ...) missing |= !(nvidia.name = loader_find(library, #name));

/* There is only one in a process. */
static struct {
    on_callback *callback;
    bool is_over;
} attempt;

static void note_result(int result) {
    attempt.is_over = !result || result == RESULT_HAS_SUBSCRIBER;
    if (result)
        nvidia.subscriber = NULL;
    if (result == RESULT_HAS_SUBSCRIBER)
        strcpy(nvidia.refusal, "another profiler is attached");
    else if (result)
        nvidia_explain("CUPTI, which must be no newer than the driver,", result);
}

bool nvidia_subscribe_again(void) {
    note_result(nvidia.cuptiSubscribe(&nvidia.subscriber, attempt.callback, NULL));
    return nvidia.subscriber;
}

static void try_library(void *library) {
    bool missing = false;
    uint32_t version = 0;
    if (!library)
        return;
    CUPTI_ENTRIES(FIND)
    int result = nvidia.cuptiGetVersion ? nvidia.cuptiGetVersion(&version) : 0;
    if (missing || (!result && (version < OLDEST_CUPTI || version >= FIRST_UNKNOWN_CUPTI))) {
        snprintf(nvidia.refusal, sizeof nvidia.refusal,
                 "its CUPTI has version %u, and only those of CUDA 11.8 to 13 can be read",
                 version);
        return;
    }
    nvidia.cupti_version = version;
    note_result(result ?: nvidia.cuptiSubscribe(&nvidia.subscriber, attempt.callback, NULL));
}

static void try_path(const char *start, size_t length, const char *middle, const char *end) {
    char path[MAX_PATH_BYTES];
    int size = snprintf(path, sizeof path, "%.*s%s%s", (int)length, start, middle, end);
    if (!attempt.is_over && size > 0 && size < (int)sizeof path)
        try_library(loader_open(path));
}

static void try_list(const char *list) {
    for (size_t length; list && *list; list += length + !!list[length])
        try_path(list, length = strcspn(list, ":"), "", "");
}

/* The program's own come first: one that it loads later under the same name would be ours. */
static void try_all(void) {
    struct search search;
    const char *part, *chosen = getenv(VARIABLE_CUPTI);
    try_library(nvidia_loaded_cupti());
    if (chosen) {
        try_list(chosen);
        return;
    }
    if ((part = find_loaded(&search, "-packages/")))
        for (size_t i = 0; i < COUNT(in_packages); i++)
            try_path(search.path, (size_t)(part - search.path), "-packages/", in_packages[i]);
    if ((part = find_loaded(&search, "libcudart.so."))) {
        char name[32];
        snprintf(name, sizeof name, "libcupti.so.%d", atoi(part + strlen("libcudart.so.")));
        for (size_t i = 0; i < COUNT(in_toolkit); i++)
            try_path(search.path, (size_t)(part - search.path), in_toolkit[i], name);
    }
    try_list(getenv(VARIABLE_CUPTI_FOUND));
    try_list("libcupti.so.13:libcupti.so.12");
}

bool nvidia_subscribe(on_callback *callback) {
    void *library = loader_open_loaded("libcuda.so.1");
    bool missing = !library;
    if (library) {
        DRIVER_ENTRIES(FIND)
    }
    if (missing) {
        strcpy(nvidia.refusal, "its driver is not one that whyidle knows");
        return false;
    }
    nvidia.driver_path = loader_path_of(nvidia.cuCtxGetDevice);
    attempt.callback = callback;
    strcpy(nvidia.refusal,
           "no CUPTI was found: pip install 'whyidle[cuda12]' or 'whyidle[cuda13]'");
    try_all();
    return nvidia.subscriber;
}

bool nvidia_is_callback_of(const char *callback, const char *function, bool *per_thread) {
    const char *suffix = strstr(callback, "_pt");
    size_t length = suffix ? (size_t)(suffix - callback) : strlen(callback);
    *per_thread = suffix;
    return !strncmp(function, callback, length) && !function[length];
}
