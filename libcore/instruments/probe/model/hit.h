#pragma once

/*
 * Describes what the BPF program fetches at a site (a plan), and the record that it sends (a hit).
 * The BPF program includes this too.
 */

#include <linux/types.h>

enum { MAX_PROBE_ARGUMENTS = 16, MAX_HIT_TEXTS = 4, HIT_TEXT_SIZE = 256, HIT_NAME_SIZE = 16 };

enum fetch_kind {
    FETCH_NONE,
    FETCH_VALUE,  /* base + index * scale + offset */
    FETCH_MEMORY, /* what is at that address of the process's */
    FETCH_FIELD,  /* what is at `offset` in a tracepoint's record */
};

enum fetch_text {
    TEXT_NONE,
    TEXT_OF_USER,   /* the value points to it */
    TEXT_OF_EITHER, /* the same, and perhaps into the kernel */
    TEXT_IN_FIELD,
    TEXT_ELSEWHERE, /* the field says where in the record it is */
};

struct fetch {
    __s64 offset;
    __u16 size;
    __u8 kind, text, is_signed;
    __u8 base, index; /* words of the kernel's pt_regs, from 1 */
    __u8 scale;
};

enum { AGGREGATE_KEYS = 2 };

struct site_plan {
    struct fetch link;   /* where a function will return to */
    struct fetch result; /* or where it jumps */
    struct fetch arguments[MAX_PROBE_ARGUMENTS];
    /* The fetches that are an aggregate's keys and then its value, and their bits of `missing`. */
    struct fetch aggregated[AGGREGATE_KEYS + 1];
    __u8 aggregated_slots[AGGREGATE_KEYS + 1];
    __u8 is_in_go_program;
};

struct aggregate_sums {
    __u64 count, sum, min, max;
};

/* Bits of `missing`, after those of the arguments. */
enum { MISSING_LINK = MAX_PROBE_ARGUMENTS, MISSING_RESULT, MISSING_FIRST_TEXT };

/*
 * A hit's `stack`; any other value is the address of a goroutine. Go moves its stacks, so `sp` then
 * counts down from GOROUTINE_TOP. On the signal stack it counts up from 0, so that a handler's
 * frames lie below those that it has interrupted.
 */
enum { STACK_ORDINARY, STACK_OF_SIGNALS };
#define GOROUTINE_TOP (1ULL << 62)

/* All the hits of one run have as many values, and then as many texts. */
struct hit {
    __u64 time_ns; /* by clock_now_ns(), if that is wanted */
    union {
        struct {
            __u64 wait_ns; /* how long its thread has been off the CPU so far, if that is kept */
            __u64 sp, ip, link;
        };
        struct aggregate_sums sums;
    };
    __u64 result, stack;
    __u32 site;
    __u32 task;       /* the same for one thread, in any namespace; idle tasks have one each */
    __u32 generation; /* changes with each exec */
    __u32 lost;       /* hits before this one */
    __s32 pid, tid;   /* 0 in another PID namespace */
    __u32 missing;
    __u16 cpu;
    __u8 is_count; /* it stands for the hits in `sums`, and has only what they agree in */
    __u8 has_stack;
    char thread[HIT_NAME_SIZE], process[HIT_NAME_SIZE];
    __u64 values[];
};

struct hit_shape {
    __u32 value_count, text_count;
};

#define HIT_TEXTS_OFFSET(shape) (sizeof(struct hit) + (shape).value_count * sizeof(__u64))
#define HIT_SIZE(shape) (HIT_TEXTS_OFFSET(shape) + (shape).text_count * (__u64)HIT_TEXT_SIZE)
