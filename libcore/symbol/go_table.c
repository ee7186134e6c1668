#include "libcore/symbol/go_table.h"

#include "libcore/base/intern.h"

enum { USUAL_READ_SIZE = 512, MAX_READ_SIZE = 1 << 20, MAX_TEXT_LENGTH = 4096 };
/*
 * A crafted file can make each lookup read hundreds of tables of the largest size. So each lookup
 * earns many times the bytes that a usual one reads, and fails if it needs more than are saved up.
 */
enum { CREDIT_FOR_LOOKUP = 64 << 10, MAX_CREDIT = 1 << 30 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };
enum { PCDATA_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3 };

struct ftab_entry {
    uint32_t entry; /* from the start of the text */
    uint32_t func;  /* where in the pclntable its record is */
};

struct go_table {
    const struct image *image;
    struct go_module module;
    struct ftab_entry *ftab; /* ascending, with one more for the end of the last */
    struct buffer scratch;
    size_t credit; /* in bytes; 0 if this lookup has run out */
    struct map texts_by_offset;
    struct intern_pool texts;
};

/* runtime._func. Before 1.20 it lacks `start_line`. The offsets of its other tables follow it. */
struct func_record {
    uint32_t entry, name, arguments_size, defer_return;
    uint32_t pcsp, pcfile, pcln, pcdata_count, cu_offset, start_line;
    uint8_t func_id, flags, padding, funcdata_count;
};

struct func {
    struct func_record record;
    uint64_t entry, pcdata; /* frame offsets */
};

/* What is needed of runtime.inlinedCall. */
struct inlined_call {
    uint32_t name;
    uint32_t parent_pc; /* from the entry: an instruction that has the line of the call */
};

struct go_table *go_table_open(const struct image *image)
{
    struct go_module module;
    if (!go_module_read(image, &module))
        return NULL;
    const size_t size = (module.function_count + 1) * sizeof(struct ftab_entry);
    struct go_table *table = NEW(struct go_table, .image = image, .module = module,
                                 .ftab = alloc_bytes(size), .credit = MAX_CREDIT);
    /* The end is elsewhere if the linker has split a huge text, and moved the parts. */
    if (image_read(image, module.pclntable, table->ftab, size) == size &&
        module.text.start + table->ftab[module.function_count].entry == module.text.end)
        return table;
    go_table_close(table);
    return NULL;
}

void go_table_close(struct go_table *table)
{
    if (!table)
        return;
    free(table->ftab);
    buffer_free(&table->scratch);
    map_free(&table->texts_by_offset);
    intern_free(&table->texts);
    free(table);
}

const struct go_module *go_table_module(const struct go_table *table)
{
    return &table->module;
}

/* Each step is a change of the value in zigzag form, and then how many instructions have it. */
int32_t go_pc_value(struct bytes values, unsigned instruction_size, uint64_t distance,
                    uint64_t *end)
{
    uint32_t value = UINT32_MAX;
    for (*end = 0; *end <= distance;) {
        const uint32_t change = (uint32_t)varint_take(&values);
        const uint32_t count = (uint32_t)varint_take(&values);
        if (values.damaged)
            return -1;
        value += change >> 1 ^ -(change & 1);
        *end += (uint64_t)count * instruction_size;
    }
    return (int32_t)value;
}

/*
 * Reads a text or a pc-value table into `scratch`. Both end in a NUL, though a table may begin with
 * one too. It is empty if it does not end.
 */
static struct bytes read_to_nul(struct go_table *table, uint64_t offset)
{
    for (size_t size = USUAL_READ_SIZE; size <= MAX_READ_SIZE; size *= 2) {
        if (!(table->credit -= MIN(size, table->credit)))
            break;
        char *start = buffer_reserve(&table->scratch, size);
        const size_t length = image_read(table->image, offset, start, size);
        const char *end = length ? memchr(start + 1, '\0', length - 1) : NULL;
        if (end)
            return (struct bytes){start, end};
    }
    return (struct bytes){0};
}

/* UINT32_MAX is also how the tables say that something is missing. */
static uint32_t read_number(const struct go_table *table, uint64_t array, uint64_t index)
{
    uint32_t number = UINT32_MAX;
    image_read(table->image, array + index * sizeof number, &number, sizeof number);
    return number;
}

static int32_t find_value(struct go_table *table, uint32_t values, uint64_t distance, uint64_t *end)
{
    return go_pc_value(values ? read_to_nul(table, table->module.pctab + values)
                              : (struct bytes){0},
                       table->module.instruction_size, distance, end ?: &(uint64_t){0});
}

/* A damaged table could make each byte of one long text the start of another. */
static const char *keep_text(struct go_table *table, const char *text)
{
    AUTO_BUFFER struct buffer cut = {0};
    return intern_text(&table->texts, strlen(text) > MAX_TEXT_LENGTH
                                          ? buffer_format(&cut, "%.*s...", MAX_TEXT_LENGTH, text)
                                          : text);
}

/* A traceback leaves out the arguments of a generic function, and calls gopanic by its keyword. */
static const char *keep_function_name(struct go_table *table, const char *name)
{
    const char *opening = strchr(name, '['), *closing = opening ? strrchr(opening, ']') : NULL;
    AUTO_BUFFER struct buffer text = {0};
    if (closing)
        name = buffer_format(&text, "%.*s[...%s", (int)(opening - name), name, closing);
    return keep_text(table, strcmp(name, "runtime.gopanic") == 0 ? "panic" : name);
}

/* NULL for one that is empty. */
static const char *read_text(struct go_table *table, uint64_t offset, bool is_function_name)
{
    union map_value *slot = map_put(&table->texts_by_offset, offset);
    const char *text = slot->pointer ? NULL : read_to_nul(table, offset).next;
    if (text && *text)
        slot->pointer =
            (void *)(is_function_name ? keep_function_name(table, text) : keep_text(table, text));
    return slot->pointer;
}

static const char *read_name(struct go_table *table, uint32_t name)
{
    return read_text(table, table->module.funcnametab + name, true);
}

static const char *find_file(struct go_table *table, const struct func *func, uint64_t distance)
{
    const int32_t number = find_value(table, func->record.pcfile, distance, NULL);
    const uint32_t file = number < 0
                              ? UINT32_MAX
                              : read_number(table, table->module.cutab,
                                            (uint64_t)func->record.cu_offset + (uint32_t)number);
    return file == UINT32_MAX ? NULL : read_text(table, table->module.filetab + file, false);
}

/* Begins each lookup. */
static bool find_func(struct go_table *table, uint64_t offset, struct func *func)
{
    table->credit = MIN(table->credit + CREDIT_FOR_LOOKUP, (size_t)MAX_CREDIT);
    const struct go_module *module = &table->module;
    const struct {
        size_t count;
    } functions = {module->function_count};
    const size_t after =
        vec_partition(&functions, i, table->ftab[i].entry <= offset - module->text.start);
    if (!after || !range_has(module->text, offset))
        return false;
    struct func_record *record = &func->record;
    const uint64_t place = module->pclntable + table->ftab[after - 1].func;
    const size_t missing = module->version < 20 ? sizeof record->start_line : 0;
    if (image_read(table->image, place, record, sizeof *record) != sizeof *record)
        return false;
    if (missing)
        memcpy((char *)record + offsetof(struct func_record, func_id), &record->start_line,
               missing);
    func->entry = module->text.start + record->entry;
    func->pcdata = place + sizeof *record - missing;
    return record->entry == table->ftab[after - 1].entry;
}

bool go_table_find_function(struct go_table *table, uint64_t offset, struct go_function *function)
{
    struct func func;
    uint64_t size;
    if (!find_func(table, offset, &func))
        return false;
    const int32_t frame_size = find_value(table, func.record.pcsp, offset - func.entry, NULL);
    find_value(table, func.record.pcsp, UINT32_MAX, &size);
    *function = (struct go_function){.name = read_name(table, func.record.name),
                                     .extent = {func.entry, size},
                                     .frame_size = (uint32_t)frame_size,
                                     .is_top_frame = func.record.flags & FLAG_TOP_FRAME,
                                     .writes_sp = func.record.flags & FLAG_WRITES_SP};
    return frame_size >= 0 && function->name && table->credit;
}

/* The innermost call that was inlined at an instruction. */
static bool find_inlined_call(struct go_table *table, const struct func *func, uint64_t distance,
                              struct inlined_call *call)
{
    const struct func_record *record = &func->record;
    const size_t size = table->module.version < 20 ? 20 : 16;
    const size_t skipped = table->module.version < 20 ? 12 : 4;
    if (record->pcdata_count <= PCDATA_INLINE_INDEX ||
        record->funcdata_count <= FUNCDATA_INLINE_TREE)
        return false;
    const int32_t index =
        find_value(table, read_number(table, func->pcdata, PCDATA_INLINE_INDEX), distance, NULL);
    if (index < 0)
        return false;
    const uint32_t tree =
        read_number(table, func->pcdata, (uint64_t)record->pcdata_count + FUNCDATA_INLINE_TREE);
    return tree != UINT32_MAX &&
           image_read(table->image, table->module.gofunc + tree + (uint64_t)index * size + skipped,
                      call, sizeof *call) == sizeof *call;
}

size_t go_table_find_lines(struct go_table *table, uint64_t offset, struct source_line *lines)
{
    struct func func;
    if (!find_func(table, offset, &func) ||
        find_value(table, func.record.pcsp, offset - func.entry, NULL) < 0)
        return 0;
    struct source_line found[MAX_INLINED]; /* innermost first */
    size_t count = 0;
    for (uint64_t distance = offset - func.entry, is_inlined = true; is_inlined;) {
        struct inlined_call call = {0};
        is_inlined = find_inlined_call(table, &func, distance, &call);
        const struct source_line line = {
            .function = read_name(table, is_inlined ? call.name : func.record.name),
            .file = find_file(table, &func, distance),
            .line = (unsigned)MAX(find_value(table, func.record.pcln, distance, NULL), 0)};
        if (!line.function || count == MAX_INLINED || !table->credit)
            return 0;
        found[count++] = line;
        distance = call.parent_pc;
    }
    for (size_t i = 0; i < count; i++)
        lines[i] = found[count - 1 - i];
    return count;
}

void go_table_list_functions(const struct go_table *table, extent_list *functions)
{
    const struct ftab_entry *ftab = table->ftab;
    for (size_t i = 0; i < table->module.function_count; i++)
        vec_push(functions, (struct code_extent){table->module.text.start + ftab[i].entry,
                                                 ftab[i + 1].entry - ftab[i].entry});
}
