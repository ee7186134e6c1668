#include "libcore/symbol/lines.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "libcore/base/clock.h"
#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/symbol/debug_files.h"
#include "libcore/symbol/image_internal.h"

enum { MAX_NESTING = 64 };

struct code_span {
    uint64_t start, end;
    Dwarf_Die entry;
};

typedef VEC(struct code_span) span_list;

/*
 * The units are indexed here because libdw relies on .debug_aranges, which clang leaves out; and
 * their functions because it would go through a whole unit for each address.
 */
struct line_table {
    span_list units;
    struct map functions; /* by a unit's offset: a span_list */
    struct image *shared; /* what dwz has moved out of several debug files */
};

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct code_span *)left)->start,
                   ((const struct code_span *)right)->start);
}

static void add_spans(span_list *spans, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    /* The linker leaves the ranges of discarded functions at 0. */
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (start && start < end)
            vec_push(spans, (struct code_span){.start = start, .end = end, .entry = *entry});
}

static Dwarf_Die *find_span(span_list *spans, uint64_t address)
{
    const size_t after = vec_partition(spans, i, spans->items[i].start <= address);
    return after && address < spans->items[after - 1].end ? &spans->items[after - 1].entry : NULL;
}

/* Left to itself, libdw would open whatever path the untrusted file names. */
static bool open_shared(struct line_table *table, Dwarf *dwarf)
{
    const char *path;
    const void *bytes;
    const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes);
    AUTO_BUFFER struct buffer id = {0};
    if (size <= 0)
        return size == 0;
    for (ssize_t i = 0; i < size; i++)
        buffer_add_hex(&id, ((const uint8_t *)bytes)[i], 2);
    if (text_after(path, "/usr/lib/debug/") && !strstr(path, ".."))
        table->shared = debug_files_open(path, buffer_text(&id));
    table->shared = table->shared ?: debug_files_find(&(struct debug_search){0}, buffer_text(&id));
    Dwarf *shared = table->shared ? image_dwarf(table->shared) : NULL;
    dwarf_setalt(dwarf, shared);
    return shared;
}

struct line_table *line_table_open(struct image *image)
{
    Dwarf *dwarf = image_section(image, ".debug_line").handle ? image_dwarf(image) : NULL;
    if (!dwarf)
        return NULL;
    struct line_table *table = alloc_zeroed(1, sizeof *table);
    if (!open_shared(table, dwarf)) {
        line_table_close(table);
        return NULL;
    }
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        if (unit.addr)
            add_spans(&table->units, &unit);
    vec_sort(&table->units, compare_starts);
    return table;
}

static void free_spans(void *spans)
{
    vec_free((span_list *)spans);
    free(spans);
}

void line_table_close(struct line_table *table)
{
    if (!table)
        return;
    vec_free(&table->units);
    map_free_with(&table->functions, free_spans);
    image_close(table->shared);
    free(table);
}

/* A sibling link that does not lead forward would be followed for ever. */
static bool next_sibling(Dwarf_Die *entry)
{
    const char *before = entry->addr;
    return dwarf_siblingof(entry, entry) == 0 && (const char *)entry->addr > before;
}

/* A lambda's or a method's code can lie within a class, a namespace or another function. */
static bool may_hold_code(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_lexical_block;
}

static void add_functions(span_list *spans, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die entry;
    for (bool has = nesting < MAX_NESTING && dwarf_child(parent, &entry) == 0; has;
         has = next_sibling(&entry)) {
        const int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram)
            add_spans(spans, &entry);
        if (may_hold_code(tag))
            add_functions(spans, &entry, nesting + 1);
    }
}

static Dwarf_Die *find_function(struct line_table *table, Dwarf_Die *unit, uint64_t address)
{
    union map_value *slot = map_put(&table->functions, dwarf_dieoffset(unit));
    if (!slot->pointer) {
        span_list *spans = slot->pointer = alloc_zeroed(1, sizeof *spans);
        add_functions(spans, unit, 0);
        vec_sort(spans, compare_starts);
    }
    return find_span(slot->pointer, address);
}

/* Moves to the call that was inlined in this scope at the address. */
static bool enter_inlined(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die entry;
    for (bool has = dwarf_child(scope, &entry) == 0; has;) {
        const int tag = dwarf_tag(&entry);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            dwarf_haspc(&entry, address) != 1) {
            has = next_sibling(&entry);
            continue;
        }
        *scope = entry;
        if (tag == DW_TAG_inlined_subroutine)
            return true;
        has = dwarf_child(scope, &entry) == 0;
    }
    return false;
}

static const char *name_of(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute)
                                ?: dwarf_attr_integrate(entry, DW_AT_name, &attribute));
}

static void find_call_site(Dwarf_Die *unit, Dwarf_Die *call, struct source_line *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0 && line &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0) {
        out->file = dwarf_filesrc(files, file, NULL, NULL);
        out->line = (unsigned)line;
    }
}

size_t line_table_find(struct line_table *table, uint64_t address, struct source_line *lines)
{
    Dwarf_Die *unit = find_span(&table->units, address);
    if (!unit)
        return 0;
    const Dwarf_Die *function = find_function(table, unit, address);
    size_t count = 1;
    lines[0] = (struct source_line){0};
    for (Dwarf_Die scope = function ? *function : *unit;
         function && count < MAX_INLINED && enter_inlined(&scope, address) && name_of(&scope);
         count++) {
        find_call_site(unit, &scope, &lines[count - 1]);
        lines[count] = (struct source_line){.function = name_of(&scope)};
    }
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int number = 0;
    if (row && dwarf_lineno(row, &number) == 0 && number > 0) {
        lines[count - 1].file = dwarf_linesrc(row, NULL, NULL);
        lines[count - 1].line = (unsigned)number;
    }
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < count; i++)
        lines[i].directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    return count;
}

/* gcc shows the halves of a function that it has split as inlined at its own declaration. */
static bool is_own_part(Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line, column, own_line, own_column;
    return dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0 &&
           dwarf_formudata(dwarf_attr(call, DW_AT_call_column, &attribute), &column) == 0 &&
           dwarf_formudata(dwarf_attr_integrate(call, DW_AT_decl_line, &attribute), &own_line) ==
               0 &&
           dwarf_formudata(dwarf_attr_integrate(call, DW_AT_decl_column, &attribute),
                           &own_column) == 0 &&
           line == own_line && column == own_column;
}

static void each_inlined(Dwarf_Die *parent, int nesting,
                         void (*take)(void *context, const char *function), void *context)
{
    Dwarf_Die entry;
    for (bool has = nesting < MAX_NESTING && dwarf_child(parent, &entry) == 0; has;
         has = next_sibling(&entry)) {
        const int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && name_of(&entry) && !is_own_part(&entry))
            take(context, name_of(&entry));
        if (tag == DW_TAG_inlined_subroutine || may_hold_code(tag))
            each_inlined(&entry, nesting + 1, take, context);
    }
}

bool line_table_each_inlined(struct line_table *table, int64_t deadline_ns,
                             void (*take)(void *context, const char *function), void *context)
{
    AUTO_MAP struct map seen = {0};
    vec_each (unit, &table->units) {
        if (map_put(&seen, dwarf_dieoffset(&unit->entry))->number++)
            continue;
        if (clock_now_ns() > deadline_ns)
            return false;
        each_inlined(&unit->entry, 0, take, context);
    }
    return true;
}
