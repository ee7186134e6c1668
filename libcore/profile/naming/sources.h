#pragma once

/* Source files, by the paths that debug information gives and so an untrusted program chose. */

#include "libcore/linux/proc/reader.h"
#include "libcore/profile/annotation.h"

/* Set the first two and zero the rest. */
struct sources {
    struct reader *reader;
    const pattern_list *remappings; /* each OLD=NEW; the first whose OLD begins a path applies */
    struct map files;
};

void sources_free(struct sources *sources);

/* Gives the lines their texts, which stay. Adds a line to `notes` for each file that is missing or
 * is newer than the program. */
void sources_fill(struct sources *sources, struct annotation *annotation, struct buffer *notes);
