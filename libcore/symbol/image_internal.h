#pragma once

/* Gives the other files of this folder the libelf and libdw handles of an image. */

#include <elfutils/libdw.h>
#include <gelf.h>

#include "libcore/symbol/image.h"

/* NULL where there is none. */
Elf_Scn *image_section(const struct image *image, const char *name, GElf_Shdr *header);
Elf *image_elf(const struct image *image);
Dwarf *image_dwarf(struct image *image);

/* The call frame information for an offset, to be released with free(), or NULL. */
Dwarf_Frame *image_frame(struct image *image, uint64_t offset);
