#include "base/arena.h"

#include <stdalign.h>
#include <stdckdint.h>
#include <stdlib.h>

enum {
    FIRST_BLOCK_SIZE = 2 << 10, /* A server has an arena for each request and each lease. */
    BLOCK_SIZE = 64 << 10
};

typedef struct qb_arena_block {
    struct qb_arena_block *next;
    size_t size;
    alignas(max_align_t) char bytes[];
} arena_block;

static char *add_block(qb_arena *arena, size_t size)
{
    arena_block *new_block = arena->free_blocks;
    if (new_block && size == BLOCK_SIZE)
        arena->free_blocks = new_block->next;
    else
        new_block = size < SIZE_MAX / 2 ? malloc(sizeof *new_block + size) : nullptr;
    if (!new_block) {
        arena->failed = true;
        return nullptr;
    }
    new_block->size = size;
    new_block->next = arena->used_blocks;
    arena->used_blocks = new_block;
    return new_block->bytes;
}

char *qb_arena_alloc(qb_arena *arena, size_t size)
{
    if (size > arena->remaining_size || !arena->next) {
        if (size > BLOCK_SIZE / 4)
            return add_block(arena, size);
        const size_t block_size = !arena->next && !arena->free_blocks && size <= FIRST_BLOCK_SIZE
                                      ? FIRST_BLOCK_SIZE
                                      : BLOCK_SIZE;
        char *bytes = add_block(arena, block_size);
        if (!bytes)
            return nullptr;
        arena->next = bytes;
        arena->remaining_size = block_size;
    }
    char *bytes = arena->next;
    arena->next += size;
    arena->remaining_size -= size;
    return bytes;
}

void *qb_arena_alloc_array(qb_arena *arena, size_t count, size_t size)
{
    const size_t alignment = alignof(max_align_t);
    size_t total = 0;
    if (ckd_mul(&total, count, size) || total > SIZE_MAX / 2)
        total = SIZE_MAX / 2;
    char *bytes = qb_arena_alloc(arena, total + alignment);
    return bytes ? memset(bytes + (-(uintptr_t)bytes & (alignment - 1)), 0, total) : nullptr;
}

qb_span qb_arena_copy(qb_arena *arena, qb_span span)
{
    if (!span.data)
        return span;
    char *copy = qb_arena_alloc(arena, span.size + 1);
    if (!copy)
        return (qb_span){"", 0};
    memcpy(copy, span.data, span.size);
    copy[span.size] = '\0';
    return (qb_span){copy, span.size};
}

const char *qb_arena_copy_text(qb_arena *arena, const char *text)
{
    return qb_arena_copy(arena, qb_span_from_text(text)).data;
}

const char *qb_arena_take_text(qb_arena *arena, qb_buffer *buffer)
{
    const char *copy = qb_arena_copy_text(arena, qb_buffer_get_text(buffer));
    arena->failed |= buffer->failed;
    qb_buffer_free(buffer);
    return copy;
}

void qb_arena_clear(qb_arena *arena)
{
    arena_block *free_blocks = arena->free_blocks;
    while (arena->used_blocks) {
        arena_block *current_block = arena->used_blocks;
        arena->used_blocks = current_block->next;
        if (current_block->size == BLOCK_SIZE) {
            current_block->next = free_blocks;
            free_blocks = current_block;
        } else {
            free(current_block);
        }
    }
    *arena = (qb_arena){.free_blocks = free_blocks};
}

void qb_arena_free(qb_arena *arena)
{
    qb_arena_clear(arena);
    while (arena->free_blocks) {
        arena_block *current_block = arena->free_blocks;
        arena->free_blocks = current_block->next;
        free(current_block);
    }
}

qb_span qb_arena_join(qb_arena *arena, qb_span first, qb_span second)
{
    char *bytes = qb_arena_alloc(arena, first.size + second.size + 1);
    if (!bytes)
        return qb_span_from_text("");
    if (first.size > 0)
        memcpy(bytes, first.data, first.size);
    if (second.size > 0)
        memcpy(bytes + first.size, second.data, second.size);
    bytes[first.size + second.size] = '\0';
    return (qb_span){bytes, first.size + second.size};
}
