/* A growable typed array. After an allocation fails, later appends do nothing, so a writer checks
 * `failed` once, at the end. A zeroed vector is valid and empty.
 *
 * Each macro takes a pointer to a vector, and may evaluate @p vector and @p extra more than once,
 * so those arguments must have no side effects. An append may invalidate pointers to the items. */
#ifndef QB_BASE_VECTOR_H
#define QB_BASE_VECTOR_H

#include "base/span.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/** The type of a vector of @p type. Each expansion is a distinct type, so a vector that is passed
 * to a function needs a typedef. */
#define QB_VECTOR(type)                                                                            \
    struct {                                                                                       \
        typeof(type) *items;                                                                       \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
        bool failed;                                                                               \
    }

typedef QB_VECTOR(qb_span) qb_span_vector;
typedef QB_VECTOR(size_t) qb_index_vector;
typedef QB_VECTOR(char *) qb_string_vector;

/** QB_VECTOR_CLEAR() frees an allocation of more than this number of bytes. */
constexpr size_t QB_VECTOR_MAX_RETAINED_SIZE = 8 << 20;

/** Reallocates @p items with capacity for more than @p count + @p extra items, and returns the new
 * address. If that fails, or @p failed is already set, sets @p failed and returns @p items. */
void *qb_vector_grow(void *items, size_t item_size, size_t count, size_t extra, size_t *capacity,
                     bool *failed);

#define QB_VECTOR_ITEM_SIZE(vector) sizeof(typeof(*(vector)->items))

/** Reserves capacity for @p extra more items. Returns false on failure; otherwise `items` is not
 * nullptr, even if @p extra is 0. */
#define QB_VECTOR_RESERVE(vector, extra)                                                           \
    ((vector)->capacity - (vector)->count > (extra) ||                                             \
     ((vector)->items =                                                                            \
          qb_vector_grow((vector)->items, QB_VECTOR_ITEM_SIZE(vector), (vector)->count, extra,     \
                         &(vector)->capacity, &(vector)->failed),                                  \
      !(vector)->failed))

/** Appends @p extra zeroed items and returns the address of the first, or nullptr. */
#define QB_VECTOR_EXTEND(vector, extra)                                                            \
    ((typeof((vector)->items))(QB_VECTOR_RESERVE(vector, extra)                                    \
                                   ? memset((vector)->items + ((vector)->count += (extra)) -       \
                                                (extra),                                           \
                                            0, (extra) * QB_VECTOR_ITEM_SIZE(vector))              \
                                   : nullptr))

/** Appends a zeroed item and returns its address, or nullptr. */
#define QB_VECTOR_PUSH(vector) QB_VECTOR_EXTEND(vector, 1)

/** Appends a value, which is not evaluated if the allocation fails. */
#define QB_VECTOR_ADD(vector, ...)                                                                 \
    (QB_VECTOR_RESERVE(vector, 1)                                                                  \
         ? (void)((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++)             \
         : (void)0)

/** Appends the @p extra items of the array @p values. */
#define QB_VECTOR_ADD_ALL(vector, values, extra)                                                   \
    (QB_VECTOR_RESERVE(vector, extra) && (extra) > 0                                               \
         ? (void)(memcpy((vector)->items + (vector)->count, values,                                \
                         (extra) * QB_VECTOR_ITEM_SIZE(vector)),                                   \
                  (vector)->count += (extra))                                                      \
         : (void)0)

/** Empties @p vector. Retains its memory, unless that is very large or an allocation has failed. */
#define QB_VECTOR_CLEAR(vector)                                                                    \
    ((vector)->failed ||                                                                           \
             (vector)->capacity > QB_VECTOR_MAX_RETAINED_SIZE / QB_VECTOR_ITEM_SIZE(vector)        \
         ? QB_VECTOR_FREE(vector)                                                                  \
         : (void)((vector)->count = 0))

/** Replaces @p vector with @p replacement, and frees the old items. If `replacement->failed` is
 * set, frees
 * @p replacement instead. */
#define QB_VECTOR_REPLACE(vector, replacement)                                                     \
    ((replacement)->failed ? QB_VECTOR_FREE(replacement)                                           \
                           : (free((vector)->items), (void)(*(vector) = *(replacement))))

#define QB_VECTOR_FREE(vector) (free((vector)->items), (void)(*(vector) = (typeof(*(vector))){}))

#endif
