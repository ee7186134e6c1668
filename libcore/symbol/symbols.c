#include "libcore/symbol/symbols.h"

#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/symbol/image_internal.h"

enum { USUAL_NAME_SIZE = 512, MAX_NAME_SIZE = 1 << 16 };

void symbol_table_free(struct symbol_table *table)
{
    vec_free(&table->symbols);
    vec_free(&table->strings);
    intern_free(&table->names);
}

static void add_section(struct symbol_table *table, const struct image *image,
                        const struct elf_section *section, uint64_t base)
{
    Elf_Data *data = elf_getdata(section->handle, NULL);
    const size_t strings = table->strings.count;
    GElf_Shdr names;
    GElf_Sym symbol;
    if (!data || strings > UINT8_MAX ||
        !gelf_getshdr(elf_getscn(image_elf(image), section->header.sh_link), &names) ||
        names.sh_type != SHT_STRTAB)
        return;
    vec_push(&table->strings, (struct string_table){.fd = image_fd(image),
                                                    .start = names.sh_offset,
                                                    .size = names.sh_size});
    vec_reserve(&table->symbols, table->symbols.count + data->d_size / sizeof symbol);
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        const bool is_wanted = type == STT_FUNC || type == STT_GNU_IFUNC ||
                               (type == STT_OBJECT && table->has_variables);
        if (is_wanted && symbol.st_shndx != SHN_UNDEF && symbol.st_size && symbol.st_name &&
            symbol.st_name < names.sh_size)
            vec_push(&table->symbols,
                     (struct symbol){.offset = symbol.st_value - base,
                                     .size = symbol.st_size,
                                     .local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
                                     .strings = (uint8_t)strings,
                                     .is_indirect = type == STT_GNU_IFUNC,
                                     .name_at = symbol.st_name});
    }
}

/* False if it has none, or one that does not end. */
static bool read_name(struct symbol_table *table, struct symbol *symbol)
{
    if (symbol->name)
        return *symbol->name;
    const struct string_table *strings = &table->strings.items[symbol->strings];
    AUTO_BUFFER struct buffer text = {0};
    symbol->name = "";
    for (size_t size = USUAL_NAME_SIZE; size <= MAX_NAME_SIZE; size *= 2) {
        char *name = buffer_reserve(&text, size);
        const ssize_t length = pread(strings->fd, name, MIN(size, strings->size - symbol->name_at),
                                     (off_t)(strings->start + symbol->name_at));
        if (length > 0 && memchr(name, '\0', (size_t)length)) {
            symbol->name = intern_text(&table->names, name);
            break;
        }
    }
    return *symbol->name;
}

void symbol_table_each(const struct symbol_table *table,
                       void (*take)(void *context, const struct symbol *symbol), void *context)
{
    enum { LARGEST_STRINGS = 1 << 30 };
    for (size_t i = 0; i < table->strings.count; i++) {
        const struct string_table *strings = &table->strings.items[i];
        AUTO_BUFFER struct buffer text = {0};
        const size_t size = MIN(strings->size, (uint64_t)LARGEST_STRINGS);
        text.size = (size_t)MAX(
            pread(strings->fd, buffer_reserve(&text, size), size, (off_t)strings->start), 0);
        const char *names = buffer_text(&text);
        vec_each (symbol, &table->symbols) {
            struct symbol named = *symbol;
            named.name = names + MIN(symbol->name_at, text.size);
            if (symbol->strings == i && *named.name &&
                strnlen(named.name, MAX_NAME_SIZE) < MAX_NAME_SIZE)
                take(context, &named);
        }
    }
}

static int compare_offsets(const void *left, const void *right)
{
    return COMPARE(((const struct symbol *)left)->offset, ((const struct symbol *)right)->offset);
}

void symbol_table_add(struct symbol_table *table, const struct image *image, uint64_t base)
{
    for (struct elf_section section = {0}; image_next_section(image, &section);)
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            add_section(table, image, &section, base);
    table->searches = 0;
}

/* The name that a programmer would have written: free, not cfree; pause, not __libc_pause. */
static bool is_better_name(const struct symbol *a, const struct symbol *b)
{
    const size_t underscores_a = strspn(a->name, "_"), underscores_b = strspn(b->name, "_");
    const size_t length_a = strlen(a->name), length_b = strlen(b->name);
    if (a->local != b->local)
        return b->local;
    if (underscores_a != underscores_b)
        return underscores_a < underscores_b;
    return length_a != length_b ? length_a < length_b : strcmp(a->name, b->name) < 0;
}

/* Among the symbols from `first` up to `end`: of those that start last, the best that covers it. */
static const struct symbol *choose(struct symbol_table *table, size_t first, size_t end,
                                   uint64_t offset)
{
    struct symbol *symbols = table->symbols.items;
    const struct symbol *best = NULL;
    uint64_t start = 0;
    for (struct symbol *symbol = symbols + first; symbol != symbols + end; symbol++) {
        if (symbol->offset - start > offset - start)
            continue;
        best = symbol->offset > start ? NULL : best;
        start = symbol->offset;
        if (offset - start < symbol->size && read_name(table, symbol) &&
            (!best || is_better_name(symbol, best)))
            best = symbol;
    }
    return best;
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset)
{
    /* Sorting costs about as much as going through them all this often. */
    enum { UNSORTED_SEARCHES = 100 };
    const struct symbol *symbols = table->symbols.items;
    if (!symbols)
        return NULL;
    if (++table->searches < UNSORTED_SEARCHES)
        return choose(table, 0, table->symbols.count, offset);
    if (table->searches == UNSORTED_SEARCHES)
        vec_sort(&table->symbols, compare_offsets);
    const size_t end = vec_partition(&table->symbols, i, symbols[i].offset <= offset);
    size_t first = end;
    while (first && symbols[first - 1].offset == symbols[end - 1].offset)
        first--;
    return choose(table, first, end, offset);
}
