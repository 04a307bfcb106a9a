#include "base/map.h"

#include <stdlib.h>

enum {
    MIN_CAPACITY = 64
};

/* The lowest bits of a key may be flags. */
static struct qb_map_slot *find_slot(const qb_map *map, int64_t key)
{
    size_t index = ((size_t)key >> 2 ^ (size_t)key >> 46) & (map->capacity - 1);
    while (map->slots[index].key != 0 && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

void qb_map_set_minimum(qb_map *map, int64_t key, int64_t value)
{
    if (map->count * 2 >= map->capacity) {
        qb_map larger = {.capacity = qb_max(MIN_CAPACITY, map->capacity * 2), .count = map->count};
        if (map->failed || !(larger.slots = calloc(larger.capacity, sizeof *larger.slots))) {
            map->failed = true;
            return;
        }
        for (size_t i = 0; i < map->capacity; i++)
            if (map->slots[i].key != 0)
                *find_slot(&larger, map->slots[i].key) = map->slots[i];
        free(map->slots);
        *map = larger;
    }
    struct qb_map_slot *slot = find_slot(map, key);
    if (slot->key == 0)
        map->count++;
    if (slot->key == 0 || value < slot->value)
        *slot = (struct qb_map_slot){key, value};
}

int64_t qb_map_get(const qb_map *map, int64_t key, int64_t default_value)
{
    const struct qb_map_slot *slot = map->count > 0 ? find_slot(map, key) : nullptr;
    return slot && slot->key != 0 ? slot->value : default_value;
}

void qb_map_clear(qb_map *map)
{
    if (map->failed || map->capacity > MIN_CAPACITY + 16 * map->count)
        qb_map_free(map);
    else if (map->count > 0)
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    map->count = 0;
}

void qb_map_free(qb_map *map)
{
    free(map->slots);
    *map = (qb_map){0};
}
