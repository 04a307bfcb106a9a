#include "base/vector.h"

enum {
    MIN_SPARE_SIZE = 256
};

void *qb_vector_grow(void *items, size_t item_size, size_t count, size_t extra, size_t *capacity,
                     bool *failed)
{
    void *new_items = nullptr;
    size_t new_capacity = 0;
    const size_t max_count = SIZE_MAX / 4 / item_size;
    if (!*failed && count < max_count && extra < max_count - count) {
        new_capacity =
            qb_max(count + extra + 1 + MIN_SPARE_SIZE / item_size, *capacity + *capacity / 2);
        new_items = realloc(items, new_capacity * item_size);
    }
    if (!new_items) {
        *failed = true;
        *capacity = count; /* Makes every later append call this function. */
        return items;
    }
    *capacity = new_capacity;
    return new_items;
}
