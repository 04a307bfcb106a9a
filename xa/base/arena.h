/* An allocator for many small objects that never move and are freed together. A zeroed arena is
 * valid. As in qb_buffer, `failed` stays set after an allocation fails. */
#ifndef QB_BASE_ARENA_H
#define QB_BASE_ARENA_H

#include "base/buffer.h"

typedef struct qb_arena {
    struct qb_arena_block *used_blocks;
    struct qb_arena_block *free_blocks;
    char *next;
    size_t remaining_size;
    bool failed;
} qb_arena;

/** Returns @p size unaligned, uninitialized bytes, or nullptr. */
char *qb_arena_alloc(qb_arena *arena, size_t size);

/** Returns a zeroed, aligned array, or nullptr. */
void *qb_arena_alloc_array(qb_arena *arena, size_t count, size_t size);

/** Copies @p span and appends a NUL. A span whose data is nullptr is returned unchanged. On failure
 * the copy is empty. */
qb_span qb_arena_copy(qb_arena *arena, qb_span span);

/** Like qb_arena_copy(), for the concatenation of @p first and @p second. */
qb_span qb_arena_join(qb_arena *arena, qb_span first, qb_span second);

/** Like qb_arena_copy(), for a C string or nullptr. */
const char *qb_arena_copy_text(qb_arena *arena, const char *text);

/** Copies the text of @p buffer and frees @p buffer. A failure of @p buffer becomes one of @p
 * arena. */
const char *qb_arena_take_text(qb_arena *arena, qb_buffer *buffer);

/** Invalidates every allocation, and retains the standard-size blocks for reuse. */
void qb_arena_clear(qb_arena *arena);

void qb_arena_free(qb_arena *arena);

#endif
