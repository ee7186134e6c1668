#pragma once

/* Goes through many of an image's exports at once. image_find_export() takes a pass for each. */

#include "libcore/symbol/image.h"

/* Visits each whose name starts with `prefix`, with the rest of its name and its frame offset. */
void image_list_exports(const struct image *image, const char *prefix,
                        void (*visit)(void *context, const char *name, uint64_t offset),
                        void *context);
