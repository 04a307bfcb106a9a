/* A map from hashes that are not 0 to integers. A zeroed map is valid and empty. */
#ifndef QB_BASE_MAP_H
#define QB_BASE_MAP_H

#include "base/span.h"

typedef struct qb_map {
    struct qb_map_slot {
        int64_t key, value;
    } *slots;
    size_t capacity;
    size_t count;
    bool failed; /* An allocation failed, so a value is missing. */
} qb_map;

/** Stores @p value for @p key, unless @p key has a lower value. */
void qb_map_set_minimum(qb_map *map, int64_t key, int64_t value);
int64_t qb_map_get(const qb_map *map, int64_t key, int64_t default_value);

/** Empties @p map. Retains its memory, unless most of that was unused. */
void qb_map_clear(qb_map *map);
void qb_map_free(qb_map *map);

#endif
