#pragma once

/*
 * Parses and matches probe descriptors, provider:module:function:name. If one matches nothing, the
 * nearest names are suggested.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"
#include "libcore/instruments/probe/model/probe.h"

/* Positions in "provider:module:function:name". */
enum descriptor_part {
    IN_PROVIDER = 0,
    IN_MODULE = 1,
    IN_FUNCTION = 2,
    IN_NAME = 3,
    DESCRIPTOR_PARTS
};
enum { MAX_DESCRIPTOR_SIZE = 1024, NEAREST_NAMES = 3 };

struct near_name {
    char text[128];
    size_t distance;
};

struct descriptor {
    char text[MAX_DESCRIPTOR_SIZE];
    char parts[DESCRIPTOR_PARTS][MAX_DESCRIPTOR_SIZE]; /* each a glob; an empty one matches all */
    bool prefers_program; /* libraries count only if the program itself has no match */
    bool has_matched;     /* a function that the library has counted */

    /*
     * Set while a failed search is repeated, to find the last part that failed and its nearest
     * names.
     */
    bool seeks_near;
    enum descriptor_part failed_part;
    struct near_name nearest[NEAREST_NAMES];
};

/* Parts at the end may be left out. A function may have "::" in it. */
bool descriptor_parse(struct descriptor *descriptor, const char *text, struct error *error);
/* From --calls: FUNCTION or MODULE:FUNCTION, or a whole one. */
bool descriptor_parse_calls(struct descriptor *descriptor, const char *text, struct error *error);

/* A module may lack what follows a dot or a dash, and a function its parameters. */
bool descriptor_matches(struct descriptor *descriptor, enum descriptor_part part, const char *text);
/* Sets the probe's `wants_entry` and `wants_return`. False if the descriptor matches neither. */
bool descriptor_matches_ends(struct descriptor *descriptor, struct probe *probe);
/* Sets the error for a descriptor that matches nothing, and returns false. */
bool descriptor_fail(const struct descriptor *descriptor, struct error *error);
