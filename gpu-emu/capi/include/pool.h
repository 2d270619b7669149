/* Marks for a program's own pool of GPU memory, so that `offlane check` sees each of its blocks.
 *
 * Once an allocation has a marked block, a kernel may use only its marked blocks. Without Offlane, a mark
 * is one test of a pointer. This file needs no library of Offlane's, so you may copy it into your project.
 * With glibc before 2.34, link with -ldl. */

#ifndef OFFLANE_POOL_H
#define OFFLANE_POOL_H

#include <stddef.h>

#ifdef __linux__
#include <dlfcn.h>
#include <stdlib.h>
#endif

typedef void (*offlane_pool_marker)(const void *block, size_t size, int is_freed);

/* The checker's function, or null. */
static inline offlane_pool_marker offlane_pool_checker(void) {
#ifdef __linux__
    static offlane_pool_marker marker;
    static int is_known;
    if (!__atomic_load_n(&is_known, __ATOMIC_ACQUIRE)) {
        void *library = getenv("OFFLANE_FINDINGS") ? dlopen("libhsa-runtime64.so.1", RTLD_LAZY) : NULL;
        union {
            void *object;
            offlane_pool_marker function;
        } found = {library ? dlsym(library, "offlane_mark_block") : NULL};
        __atomic_store_n(&marker, found.function, __ATOMIC_RELAXED);
        __atomic_store_n(&is_known, 1, __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&marker, __ATOMIC_RELAXED);
#else
    return NULL;
#endif
}

/* Call it when the pool hands out `size` bytes at `block`. Give the size that was asked for. */
static inline void offlane_pool_allocated(const void *block, size_t size) {
    offlane_pool_marker marker = offlane_pool_checker();
    if (marker) marker(block, size, 0);
}

/* Call it when the block goes back to the pool, before the pool clears it or hands it out again. */
static inline void offlane_pool_freed(const void *block) {
    offlane_pool_marker marker = offlane_pool_checker();
    if (marker) marker(block, 0, 1);
}

/* The bytes to leave unused after each block, so that an overrun does not land in the next one.
 * It is 256 under `offlane check`, and otherwise 0. */
static inline size_t offlane_pool_gap(void) { return offlane_pool_checker() ? 256 : 0; }

#endif
