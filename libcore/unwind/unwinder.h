#pragma once

/* The stack of one of perf's samples. */

#include "libcore/linux/perf/record.h"
#include "libcore/unwind/code_module.h"

enum { MAX_KERNEL_FRAMES = 128, MAX_SAMPLE_FRAMES = MAX_KERNEL_FRAMES + MAX_STACK_FRAMES };

/* Fills in the kernel's frames and then the user's, and returns how many there are. */
size_t perf_stack_unwind(const struct perf_record *record, const struct code_map *code,
                         struct frame *frames);
