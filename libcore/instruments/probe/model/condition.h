#pragma once

/*
 * Parses and evaluates the condition of --where. A comparison with an unknown value is neither true
 * nor false.
 */

#include "libcore/instruments/probe/model/field.h"

enum { MAX_CONDITION_SIZE = 4096, MAX_CONDITION_DEPTH = 64 };

enum test_kind {
    TEST_OR,
    TEST_AND,
    TEST_NOT,
    TEST_EQUAL,
    TEST_LESS,
    TEST_GREATER,
    TEST_LIKE,
    TEST_BITS
};

struct term {
    bool is_field;
    struct field field;
    struct field_value constant;
    size_t column; /* where it is in the text */
};

struct test {
    enum test_kind kind;
    bool is_negated;
    uint32_t left, right; /* earlier tests, for TEST_OR, TEST_AND and TEST_NOT */
    struct term terms[2];
};

/* Zero is one that is always true. */
struct condition {
    VEC(struct test) tests; /* the last is the whole */
    struct intern_pool texts;
    const char *text;
};

void condition_free(struct condition *condition);
/* The error points at the mistake. The text has to outlive it. */
bool condition_parse(struct condition *condition, const char *text, struct error *error);
bool condition_bind(const struct condition *condition, struct probe_set *set,
                    struct probe_options *options, struct error *error);
bool condition_needs_types(const struct condition *condition);
bool condition_holds(const struct condition *condition, const struct paired_hit *paired);
