#include "base/set.h"

#include <stdlib.h>

/* Zero marks an empty slot, so every hash is stored with its top bit set. */
static const uint64_t OCCUPIED_BIT = (uint64_t)1 << 63;

static uint64_t *find_slot(const qb_set *set, uint64_t hash)
{
    size_t index = hash & (set->capacity - 1);
    while (set->slots[index] != 0 && set->slots[index] != (hash | OCCUPIED_BIT))
        index = (index + 1) & (set->capacity - 1);
    return &set->slots[index];
}

bool qb_set_add(qb_set *set, uint64_t hash)
{
    if (set->count * 4 >= set->capacity * 3) {
        qb_set larger = {.capacity = qb_max(64, set->capacity * 2), .count = set->count};
        if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots)))
            return false;
        for (size_t i = 0; i < set->capacity; i++)
            if (set->slots[i] != 0)
                *find_slot(&larger, set->slots[i]) = set->slots[i];
        free(set->slots);
        *set = larger;
    }
    uint64_t *slot = find_slot(set, hash);
    set->count += *slot == 0;
    *slot = hash | OCCUPIED_BIT;
    return true;
}

bool qb_set_contains(const qb_set *set, uint64_t hash)
{
    return set->count > 0 && *find_slot(set, hash) != 0;
}

void qb_set_free(qb_set *set)
{
    free(set->slots);
    *set = (qb_set){0};
}

void qb_set_merge_and_free(qb_set *set, qb_set *other)
{
    for (size_t i = 0; i < other->capacity; i++)
        if (other->slots[i] != 0)
            (void)qb_set_add(set, other->slots[i]);
    qb_set_free(other);
}
