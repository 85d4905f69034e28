#include "common/record/json_scratch.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

static _Thread_local struct {
    bool is_open, has_overflowed;
    size_t used;
    alignas(max_align_t) char area[16 << 10];
} scratch;

static void *take(size_t size)
{
    if (!scratch.is_open)
        return malloc(size);
    if (size > sizeof scratch.area - scratch.used) {
        scratch.has_overflowed = true;
        return malloc(size);
    }
    void *block = scratch.area + scratch.used;
    scratch.used += (size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    return block;
}

static void give_back(void *block)
{
    if ((uintptr_t)block - (uintptr_t)scratch.area >= sizeof scratch.area)
        free(block);
}

/* Before any thread exists. What is allocated outside the two calls still comes from malloc(). */
__attribute__((constructor)) static void install(void)
{
    json_set_alloc_funcs(take, give_back);
}

void json_scratch_begin(void)
{
    scratch.is_open = true;
    scratch.has_overflowed = false;
    scratch.used = 0;
}

void json_scratch_end(json_t *one, json_t *other)
{
    if (scratch.has_overflowed) {
        json_decref(one);
        json_decref(other);
    }
    scratch.is_open = false;
}
