/* Runs surface.c, built as a library, through dlopen with RTLD_DEEPBIND. */
#define _GNU_SOURCE
#include <dlfcn.h>

int main(int count, char **given) {
    int (*run)(int, char **) = dlsym(dlopen(given[1], RTLD_NOW | RTLD_DEEPBIND), "main");
    return run(count - 1, given + 1);
}
