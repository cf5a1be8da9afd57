/* The system's dynamic loader. Nothing done here is recorded, or leaves an error for the program.
 * These take the loader's locks; modules.h is for code that must not. */
#pragma once

#include "memory.h"

/* Keeps the library that holds an address for good. */
void loader_pin(const void *address);
/* A `library` of NULL stands for the whole program. */
void *loader_find(void *library, const char *name);

/* Of the library that holds an address. */
struct span loader_span_of(const void *address);
const char *loader_path_of(const void *address);
/* The exported name of what starts there, or NULL. */
const char *loader_symbol_at(const void *address);

/* It returns true to end the walk. */
typedef bool library_visitor(const char *path, uintptr_t bias, struct span span, void *argument);
/* Only if a library was loaded since the last such walk, and no fork is under way. A forked child
 * goes by its parent's walks until it calls loader_expect_new. */
void loader_walk_if_changed(library_visitor *visit, void *argument);
void loader_watch_forks(void);
void loader_expect_new(void);

/* Only native/cuda uses these, so only a system that builds it has them. */
void *loader_open(const char *path);
/* NULL unless it is loaded already. */
void *loader_open_loaded(const char *path);
/* As it was loaded, and as the journal has it: empty for the program itself. */
const char *loader_name_of(const void *address);
bool loader_walk(library_visitor *visit, void *argument);
/* Whether anything that is loaded names a library that starts so among its needs, apart from those
 * whose path has `exception`. It waits for a fork. Every caller must ask the same. */
bool loader_is_linked_to(const char *start_of_name, const char *exception);
