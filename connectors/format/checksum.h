/* The checksum of stored and transferred data. */
#ifndef QB_FORMAT_CHECKSUM_H
#define QB_FORMAT_CHECKSUM_H

#include <xxhash.h>
#if __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h> /* Selects the processor's vector instructions at run time. */
#endif

#include "base/span.h"

static inline uint64_t qb_compute_checksum(qb_span bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

#endif
