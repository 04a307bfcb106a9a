/* Passes libFuzzer's inputs to the target that FUZZ_TARGET names. */
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FUZZ_TARGET((qb_span){size > 0 ? (const char *)data : "", size});
    return 0;
}
