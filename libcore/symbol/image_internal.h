#pragma once

/* Gives the other files of this folder the libelf and libdw handles of an image. */

#include <elfutils/libdw.h>
#include <gelf.h>

#include "libcore/symbol/image.h"

struct elf_section {
    Elf_Scn *handle; /* NULL before the first, and if there is no such section */
    GElf_Shdr header;
    const char *name;
};

bool image_next_section(const struct image *image, struct elf_section *section);
/* Finds a section that has contents in the file. */
struct elf_section image_section(const struct image *image, const char *name);
Elf *image_elf(const struct image *image);
Dwarf *image_dwarf(struct image *image);

/* The call frame information for an offset, to be released with free(), or NULL. */
Dwarf_Frame *image_frame(struct image *image, uint64_t offset);
