/* Exponential backoff. */
#ifndef QB_BASE_BACKOFF_H
#define QB_BASE_BACKOFF_H

#include <stdint.h>

/** Returns the delay after @p failure_count consecutive failures. The delay is @p initial_ms after
 * the first failure, and doubles up to @p max_ms. The delay is never less than @p initial_ms. */
static inline int64_t qb_compute_backoff(int64_t initial_ms, int64_t max_ms, int64_t failure_count)
{
    int64_t backoff_ms = initial_ms;
    for (; failure_count > 1 && backoff_ms > 0 && backoff_ms < max_ms; failure_count--)
        backoff_ms = backoff_ms < max_ms / 2 ? 2 * backoff_ms : max_ms;
    return backoff_ms;
}

#endif
