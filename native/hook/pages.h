/* Makes a read-only page writable for a moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct open_page {
    uintptr_t start, size;
    int protection;
};

/* Closes the page that was open, if `address` lies on another. */
bool page_open(struct open_page *page, const void *address);
void page_close(const struct open_page *page);
