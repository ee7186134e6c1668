#pragma once

/* Tells what kind a page fault is, from x86's error code and the mapping that it is in. */

#include "libcore/process/address_space.h"
#include "libcore/record/trace_record.h"

/* It never gives FAULT_PAGE_IN, which perf reports later. `mapping` is NULL if it is unknown. */
enum fault_kind fault_classify(const struct mapping *mapping, uint64_t error_code);
