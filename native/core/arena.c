#include "arena.h"

#include <sys/mman.h>

#define BLOCK_BYTES (256 << 10)

void *arena_take(size_t size) {
    static char *next;
    static size_t left;
    size = (size + 15) & ~(size_t)15;
    if (size > left) {
        size_t wanted = size > BLOCK_BYTES ? size : BLOCK_BYTES;
        void *block =
            mmap(NULL, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
        next = block;
        left = wanted;
    }
    left -= size;
    next += size;
    return next - size;
}
