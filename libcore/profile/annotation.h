#pragma once

/*
 * Attributes a profile's cost to the instructions and source lines of one function, for prof
 * annotate.
 */

#include "libcore/profile/call_tree.h"
#include "libcore/profile/loops.h"

enum hint { HINT_DIVISION, HINT_LOCKED, HINT_X87, HINT_CONVERSION, HINT_UNOPTIMISED, HINT_COUNT };

extern const struct hint_text {
    const char *name, *advice;
} hint_texts[HINT_COUNT];

struct annotated_line {
    struct cost cost; /* its total has what was inlined or called there */
    const char *file;
    unsigned line;
    bool has_code, is_hot;
    const char *text; /* for the owner to set; or NULL */
};

struct annotated_instruction {
    struct cost cost;
    const struct instruction *instruction;
    const struct annotated_line *line; /* NULL if it is unknown */
    bool starts_line, is_hot;
    unsigned hints, loop_depth;      /* a bit for each hint */
    char loops[MAX_LOOP_LEVELS + 1]; /* the loop marks, outermost first */
};

/* It borrows the disassembly. It must not move, since its costs point to `scale`. */
struct annotation {
    const struct disassembly *disassembly;
    struct scale scale;
    struct cost cost;
    VEC(struct annotated_instruction) instructions;
    VEC(struct annotated_line) lines; /* by file and line, with short gaps filled */
    unsigned hints;
};

void annotation_free(struct annotation *annotation);
#define AUTO_ANNOTATION CLEANUP(annotation_free)

#define HINTED_TRAITS (TRAIT_DIVIDES | TRAIT_LOCKS | TRAIT_X87 | TRAIT_CONVERTS)

/* Gives hints to the hot instructions, or to all that deserve one if the profile is empty. */
void annotation_build(struct annotation *annotation, const struct disassembly *disassembly,
                      const struct profile_source *source);
/* A row's own weight, or its total weight if the function has no own weight at all. */
uint64_t annotation_heat(const struct annotation *annotation, const struct cost *cost);
