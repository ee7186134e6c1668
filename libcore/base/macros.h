#pragma once

/* Small macros that all the code uses. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* These evaluate each argument once. The counter gives nested uses names of their own. */
#define MIN(a, b) WITH_BOTH(SMALLER, a, b, __COUNTER__)
#define MAX(a, b) WITH_BOTH(LARGER, a, b, __COUNTER__)
#define COMPARE(a, b) WITH_BOTH(ORDER, a, b, __COUNTER__)
#define CLAMP(value, low, high) MAX(MIN(value, high), low)

#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define WITH_BOTH(operation, a, b, id) WITH_BOTH_AS(operation, a, b, id)
#define WITH_BOTH_AS(operation, a, b, id)                                                          \
    ({                                                                                             \
        const __typeof__((a) + (b)) first_##id = (a), second_##id = (b);                           \
        operation(first_##id, second_##id);                                                        \
    })

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))
