#pragma once

/* Tells what a block holds: a C++ object with virtual functions, a string, or something else. */

#include "libcore/instruments/heap/model/heap.h"
#include "libcore/instruments/heap/module_map.h"

/* How much of a block's start is looked at. */
enum { CONTENTS_SAMPLE_SIZE = 256 };

/* Set the first three members and zero the rest. */
struct content_classifier {
    struct module_map *module_map;
    const struct region_map *regions;
    struct memory memory;
    struct map by_word;
    struct intern_pool names; /* by the numbers that it gives; the module map keeps their texts */
};

void content_classifier_free(struct content_classifier *classifier);

/* `bytes` are the start of a block of that size, or all of it. */
uint32_t classify_contents(struct content_classifier *classifier, const char *bytes, uint64_t size);
/* It lives as long as the module map. */
const char *content_classifier_name(struct content_classifier *classifier, uint32_t contents);
void classify_heap_contents(struct content_classifier *classifier,
                            const struct memory_snapshot *snapshot, struct heap *heap);
