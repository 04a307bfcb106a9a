/* Preloaded, makes every checksum a constant, so that the benchmark can time their cost. */
#include <xxhash.h>

typeof(XXH3_64bits_withSeed) XXH3_64bits_withSeed_dispatch;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
XXH64_hash_t XXH3_64bits_withSeed([[maybe_unused]] const void *data, [[maybe_unused]] size_t size,
                                  [[maybe_unused]] XXH64_hash_t seed)
{
    return 0;
}

XXH64_hash_t XXH3_64bits_withSeed_dispatch([[maybe_unused]] const void *data,
                                           [[maybe_unused]] size_t size,
                                           [[maybe_unused]] XXH64_hash_t seed)
{
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
