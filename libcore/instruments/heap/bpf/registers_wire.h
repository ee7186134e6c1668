#pragma once

/* The setting and the output that program/registers.bpf.c shares with its loader. */

#include <linux/types.h>

enum { WIRE_GENERAL_WORDS = 33, WIRE_VECTOR_WORDS = 16 };

struct wire_process {
    __u32 pid, namespace;
};

/* One for each thread. Words that the CPU has no use for are 0. */
struct wire_thread_registers {
    __u64 tid;
    __u64 general[WIRE_GENERAL_WORDS], vectors[WIRE_VECTOR_WORDS];
};
