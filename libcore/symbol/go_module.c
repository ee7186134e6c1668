#include "libcore/symbol/go_module.h"

#include "libcore/symbol/image_internal.h"

enum { WORD = sizeof(uint64_t), MAX_FUNCTIONS = 1 << 23, MAX_SEARCHED_BYTES = 256 << 20 };
enum { MAX_CANDIDATES = 64 }; /* each costs a read, and a crafted file may have millions */

struct slice {
    uint64_t address, length, capacity;
};

struct moduledata_start {
    uint64_t pc_header;
    struct slice funcnametab, cutab, filetab, pctab, pclntable, ftab;
    uint64_t findfunctab, minpc, maxpc;
    struct range text, noptrdata, data, bss, noptrbss;
};

struct moduledata_middle {
    uint64_t end, gcdata, gcbss, types, etypes, rodata, gofunc;
};

struct moduledata_end {
    struct slice textsectmap, typelinks;
};

/* Between those three parts lie covctrs and ecovctrs from 1.20 on, and epclntab from 1.26 on. */
enum {
    MODULEDATA_WORDS = (sizeof(struct moduledata_start) + sizeof(struct moduledata_middle) +
                        sizeof(struct moduledata_end)) /
                           WORD +
                       3
};

struct pc_header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, word_size;
    uint64_t function_count;
};

unsigned go_module_version(const struct image *image)
{
    enum { HAS_INLINE_TEXTS = 2 };
    struct {
        char magic[14];
        uint8_t word_size, flags;
        char padding[16], length, version[32];
    } info = {0};
    const struct elf_section section = image_section(image, ".go.buildinfo");
    if (section.handle)
        image_read(image, section.header.sh_addr - image_base(image), &info, sizeof info - 1);
    const char *number = info.flags & HAS_INLINE_TEXTS ? strstr(info.version, "go1.") : NULL;
    return number ? (uint16_t)strtoul(number + strlen("go1."), NULL, 10) : 0;
}

/* In a position-independent file, lld leaves each pointer at 0 for the loader to fill in. */
static void relocate(const struct image *image, uint64_t address, uint64_t *words, size_t count)
{
    GElf_Rela entry;
    Elf_Data *data = elf_getdata(image_section(image, ".rela.dyn").handle, NULL);
    for (int i = 0; data && gelf_getrela(data, i, &entry); i++)
        if (!GELF_R_SYM(entry.r_info) && (entry.r_offset - address) / WORD < count)
            words[(entry.r_offset - address) / WORD] = (uint64_t)entry.r_addend;
}

static bool is_table(struct slice slice, uint64_t pc_header)
{
    return slice.address > pc_header && slice.length && slice.length == slice.capacity;
}

static bool may_be_moduledata(const struct moduledata_start *start)
{
    return is_table(start->funcnametab, start->pc_header) &&
           is_table(start->pctab, start->pc_header) && is_table(start->ftab, start->pc_header) &&
           start->ftab.address == start->pclntable.address;
}

static struct range offsets_of(struct range range, uint64_t base)
{
    return (struct range){range.start - base, range.end - base};
}

static bool parse_moduledata(const struct image *image, const uint64_t *words,
                             struct go_module *module)
{
    const unsigned version = module->version;
    const uint64_t base = image_base(image);
    const struct moduledata_start *start = (const void *)words;
    const struct moduledata_middle *middle =
        (const void *)((const uint64_t *)(start + 1) + (version >= 20 ? 2 : 0));
    const struct moduledata_end *end =
        (const void *)((const uint64_t *)(middle + 1) + (version >= 26 ? 1 : 0));
    struct pc_header header;
    if (image_read(image, start->pc_header - base, &header, sizeof header) != sizeof header ||
        header.magic != (version >= 20 ? 0xfffffff1 : 0xfffffff0) || header.word_size != WORD ||
        header.function_count + 1 != start->ftab.length || header.function_count > MAX_FUNCTIONS)
        return false;
    *module = (struct go_module){
        .version = version,
        .funcnametab = start->funcnametab.address - base,
        .cutab = start->cutab.address - base,
        .filetab = start->filetab.address - base,
        .pctab = start->pctab.address - base,
        .pclntable = start->pclntable.address - base,
        .gofunc = middle->gofunc - base,
        .function_count = header.function_count,
        .instruction_size = header.instruction_size,
        .text = offsets_of((struct range){start->text.start, start->maxpc}, base),
        .data = offsets_of(start->data, base),
        .bss = offsets_of(start->bss, base),
        .types = middle->types - base,
        .typelinks = end->typelinks.address - base,
        .typelink_count = end->typelinks.length};
    return true;
}

static bool search(const struct image *image, const uint64_t *words, size_t count,
                   struct go_module *module)
{
    for (size_t i = 0, tried = 0; i + MODULEDATA_WORDS <= count && tried < MAX_CANDIDATES; i++) {
        if (!may_be_moduledata((const void *)(words + i)))
            continue;
        if (parse_moduledata(image, words + i, module))
            return true;
        tried++;
    }
    return false;
}

bool go_module_read(const struct image *image, struct go_module *module)
{
    *module = (struct go_module){.version = go_module_version(image)};
    if (module->version < GO_OLDEST_VERSION || module->version > GO_NEWEST_VERSION)
        return false;
    const struct elf_section section =
        image_section(image, module->version >= 26 ? ".go.module" : ".noptrdata");
    if (!section.handle)
        return false;
    const uint64_t address = section.header.sh_addr;
    const size_t size = MIN(section.header.sh_size, (uint64_t)MAX_SEARCHED_BYTES);
    AUTO_FREE uint64_t *words = alloc_bytes(size);
    const size_t count = image_read(image, address - image_base(image), words, size) / WORD;
    if (search(image, words, count, module))
        return true;
    relocate(image, address, words, count);
    return search(image, words, count, module);
}
