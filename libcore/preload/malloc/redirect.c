/*
 * Python's ctypes, and a library that is loaded with RTLD_DEEPBIND, look for free in libc itself,
 * and would hand our blocks to it. So libc's own table of symbols is made to name our functions.
 */

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

struct table {
    uintptr_t bias;
    ElfW(Sym) * symbols;
    const uint32_t *hashes;
    const char *names;
    int protection;
};

static int protection_at(const struct dl_find_object *object, uintptr_t offset)
{
    const ElfW(Ehdr) *header = object->dlfo_map_start;
    const ElfW(Phdr) *segment = pointer_to((uintptr_t)header + header->e_phoff);
    for (size_t i = 0; i < header->e_phnum; i++, segment++)
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                   (segment->p_flags & PF_W ? PROT_WRITE : 0);
    return PROT_NONE;
}

static struct table table_around(void *address)
{
    struct dl_find_object object;
    struct table table = {0};
    if (_dl_find_object(address, &object) != 0)
        return table;
    table.bias = object.dlfo_link_map->l_addr;
    for (const ElfW(Dyn) *entry = object.dlfo_link_map->l_ld; entry->d_tag; entry++) {
        void *place = pointer_to(entry->d_un.d_ptr);
        table.symbols = entry->d_tag == DT_SYMTAB ? place : table.symbols;
        table.names = entry->d_tag == DT_STRTAB ? place : table.names;
        table.hashes = entry->d_tag == DT_GNU_HASH ? place : table.hashes;
    }
    table.protection = protection_at(&object, (uintptr_t)table.symbols - table.bias);
    return table;
}

/* DT_GNU_HASH has four numbers, a filter, the buckets, and then a word for each symbol in them. */
static ElfW(Sym) * find_symbol(const struct table *table, const char *name)
{
    enum { BUCKETS, FIRST_SYMBOL, FILTER_WORDS, HEADER = 4 };
    const uint32_t *header = table->hashes;
    if (!header || !table->protection)
        return NULL;
    const uint32_t *buckets =
        header + HEADER + header[FILTER_WORDS] * (sizeof(ElfW(Addr)) / sizeof *header);
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = buckets[hash % header[BUCKETS]]; i; i++) {
        if (strcmp(table->names + table->symbols[i].st_name, name) == 0)
            return &table->symbols[i];
        if (buckets[header[BUCKETS] + i - header[FIRST_SYMBOL]] & 1)
            break;
    }
    return NULL;
}

void redirect_libc(void)
{
    static const char *const names[] = {"malloc",
                                        "calloc",
                                        "realloc",
                                        "reallocarray",
                                        "free",
                                        "aligned_alloc",
                                        "posix_memalign",
                                        "valloc",
                                        "pvalloc",
                                        "memalign",
                                        "malloc_usable_size",
                                        "free_sized",
                                        "free_aligned_sized",
                                        "__libc_malloc",
                                        "__libc_calloc",
                                        "__libc_realloc",
                                        "__libc_memalign",
                                        "__libc_free"};
    const struct table libc = table_around((void *)real_allocator.malloc),
                       own = table_around(&settings);
    const size_t page_size = (size_t)getpagesize();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ElfW(Sym) *theirs = find_symbol(&libc, names[i]), *ours = find_symbol(&own, names[i]);
        void *page = theirs ? pointer_to((uintptr_t)&theirs->st_value & ~(page_size - 1)) : NULL;
        if (!theirs || !ours || mprotect(page, page_size, libc.protection | PROT_WRITE) < 0)
            continue;
        theirs->st_value = own.bias + ours->st_value - libc.bias;
        mprotect(page, page_size, libc.protection);
    }
}
