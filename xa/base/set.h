/* A set of 64-bit hashes. A zeroed set is valid and empty. */
#ifndef QB_BASE_SET_H
#define QB_BASE_SET_H

#include "base/span.h"

typedef struct qb_set {
    uint64_t *slots;
    size_t capacity;
    size_t count;
} qb_set;

/** Returns false if memory allocation fails. */
bool qb_set_add(qb_set *set, uint64_t hash);
bool qb_set_contains(const qb_set *set, uint64_t hash);
/** Adds the hashes of @p other to @p set, as far as memory allows, and frees @p other. */
void qb_set_merge_and_free(qb_set *set, qb_set *other);

void qb_set_free(qb_set *set);

#endif
