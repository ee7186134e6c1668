#include "libcore/symbol/export_list.h"

#include "libcore/base/text.h"
#include "libcore/symbol/image_internal.h"

void image_list_exports(const struct image *image, const char *prefix,
                        void (*visit)(void *context, const char *name, uint64_t offset),
                        void *context)
{
    GElf_Sym symbol;
    const struct elf_section section = image_section(image, ".dynsym");
    Elf_Data *data = elf_getdata(section.handle, NULL);
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(image_elf(image), section.header.sh_link, symbol.st_name);
        const char *rest = name && symbol.st_shndx != SHN_UNDEF ? text_after(name, prefix) : NULL;
        if (rest)
            visit(context, rest, symbol.st_value - image_base(image));
    }
}
