#pragma once

/*
 * Reads source files for prof annotate. Their paths come from debug information, and are untrusted.
 */

#include "libcore/linux/proc/reader.h"
#include "libcore/profile/annotation.h"

/* Set `reader` and `remappings`; zero the rest. */
struct sources {
    struct reader *reader;
    const pattern_list *remappings; /* each OLD=NEW; the first whose OLD begins a path applies */
    struct map files;
};

void sources_free(struct sources *sources);

/*
 * Sets each line's text, which `sources` owns. Adds a line to `notes` for each file that is missing
 * or is newer than the program.
 */
void sources_fill(struct sources *sources, struct annotation *annotation, struct buffer *notes);
