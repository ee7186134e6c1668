/* libFuzzer's entry. FUZZ_TARGET names the target. */

#include <stdlib.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct fuzz_target *target;
    target = target ?: fuzz_target_named(getenv("FUZZ_TARGET") ?: "");
    if (!target)
        abort();
    fuzz_run(target, bytes, size);
    return 0;
}
