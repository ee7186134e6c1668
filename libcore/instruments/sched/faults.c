#include "libcore/instruments/sched/faults.h"

enum { WAS_PRESENT = 1, WAS_WRITE = 2, WAS_FETCH = 16, WAS_KEYED = 32 };

enum fault_kind fault_classify(const struct mapping *mapping, uint64_t error_code)
{
    const bool writes = error_code & WAS_WRITE;
    const unsigned needed = writes ? PROTECT_WRITE
                            : error_code & WAS_FETCH
                                ? PROTECT_EXECUTE
                                : PROTECT_READ | PROTECT_WRITE | PROTECT_EXECUTE;
    if (!mapping)
        return FAULT_UNKNOWN;
    if (!(mapping->protection & needed) || error_code & WAS_KEYED ||
        mapping->kind == MAPPING_KERNEL)
        return FAULT_OTHER;
    if (error_code & WAS_PRESENT)
        return writes && !mapping->is_shared ? FAULT_COPY_ON_WRITE : FAULT_OTHER;
    if (mapping->kind != MAPPING_FILE)
        return FAULT_ZERO_FILL;
    return writes && !mapping->is_shared ? FAULT_COPY_ON_WRITE : FAULT_PAGE_CACHE;
}
