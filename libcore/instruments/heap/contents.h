#pragma once

/*
 * What a block holds: an object of a C++ class with virtual functions, a string, or something else.
 */

#include "libcore/instruments/heap/atlas.h"
#include "libcore/instruments/heap/model/heap.h"

/* How much of a block's start is looked at. */
enum { CONTENTS_SAMPLE_SIZE = 256 };

/* Set the first three members and zero the rest. */
struct appraiser {
    struct atlas *atlas;
    const struct region_map *regions;
    struct memory memory;
    struct map by_word;
    struct intern_pool names; /* by the numbers that it gives; the atlas keeps their texts */
};

void appraiser_free(struct appraiser *appraiser);

/* `bytes` are the start of a block of that size, or all of it. */
uint32_t appraise(struct appraiser *appraiser, const char *bytes, uint64_t size);
/* It lives as long as the atlas. */
const char *appraiser_name(struct appraiser *appraiser, uint32_t contents);
void appraise_heap(struct appraiser *appraiser, const struct still *still, struct heap *heap);
