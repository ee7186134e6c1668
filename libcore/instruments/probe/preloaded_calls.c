#include "libcore/instruments/probe/preloaded_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/instruments/probe/model/call_cells.h"
#include "libcore/instruments/probe/programs.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/session/preloading.h"
#include "libcore/symbol/demangle.h"

bool preloaded_calls_are_offered(const char *program, struct descriptor *descriptors, size_t count)
{
    CLEANUP(programs_free) struct programs programs;
    bool has_any = false;
    programs_init(&programs);
    programs_add_command(&programs, program);
    vec_each (file, &programs.files) {
        const struct image *image = program_image(&programs, *file);
        const bool has_hooks = image && image_imports(image, "__cyg_profile_func_enter");
        has_any |= has_hooks;
        for (size_t i = 0; i < count && !has_hooks; i++)
            if (*descriptors[i].parts[IN_MODULE] && program_is_named(*file, &descriptors[i]))
                return false;
    }
    return has_any;
}

bool preloaded_calls_prepare(const char *program, int *fd, struct error *error)
{
    struct image *image = image_open_path(program);
    const char *obstacle = preloading_obstacle(program, image);
    const struct call_cell head = {.head.used = 1};
    image_close(image);
    if (obstacle)
        return fail(error, ERROR_FAILED, "%s %s", program, obstacle);
    *fd = memfd_create(CELLS_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, (off_t)CELLS_SIZE) < 0 ||
        pwrite(*fd, &head, sizeof head, 0) < 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return fail(error, ERROR_FAILED, "cannot make room for the counts: %s; check ulimit -f",
                    strerror(errno));
    setenv(CELLS_VARIABLE, proc_fd_path(getpid(), "fd", *fd).text, true);
    return preloading_set(CELLS_LIBRARY, "LD_PRELOAD", error);
}

struct cell_reader {
    const struct call_cell *cells;
    size_t count;
    struct descriptor *descriptors;
    size_t descriptor_count;
    struct call_counts *counts;
    struct programs programs;
    struct map files;     /* by module */
    struct map functions; /* by file and offset: an index or NO_FUNCTION, plus 1 */
};

static struct program_file *file_of(struct cell_reader *reader, uint32_t index)
{
    const struct call_cell *cell = index < reader->count ? &reader->cells[index] : NULL;
    if (!cell || cell->kind != CELL_MODULE)
        return NULL;
    union map_value *slot = map_put(&reader->files, index);
    const size_t room = MIN((reader->count - index - 1) * sizeof *cell, (size_t)PATH_MAX);
    if (slot->pointer || !memchr(cell + 1, '\0', room))
        return slot->pointer;
    struct program_file *file = slot->pointer =
        programs_add_path(&reader->programs, (const char *)(cell + 1));
    if (file && !file->is_tried) {
        file->region.inode = cell->module.inode;
        file->is_program = cell->module.is_program;
    }
    return file;
}

static bool is_wanted(const struct cell_reader *reader, const struct program_file *file,
                      const char *name)
{
    static const struct program_file unknown = {.path = "?"};
    bool matches = false;
    for (struct descriptor *each = reader->descriptors;
         each < reader->descriptors + reader->descriptor_count; each++)
        if (program_is_named(file ?: &unknown, each) && descriptor_matches(each, IN_FUNCTION, name))
            matches = each->has_matched = true;
    return matches;
}

/* NO_FUNCTION for one that is not wanted. */
static uint32_t function_of(struct cell_reader *reader, const struct call_cell *cell)
{
    struct program_file *file = file_of(reader, cell->call.module);
    const uint64_t offset =
        cell->call.address - (file ? reader->cells[cell->call.module].module.start : 0);
    uint64_t *known = &map_put(&reader->functions, hash_mix((uintptr_t)file, offset))->number;
    if (*known)
        return (uint32_t)(*known - 1);
    const struct symbol *symbol =
        file ? symbol_table_find(program_symbols(&reader->programs, file), offset) : NULL;
    AUTO_FREE char *name = symbol ? demangle(symbol->name) : NULL;
    const struct counted_function function = {
        .name = name,
        .module = file ? file->path : "?",
        .build_id = file && file->image ? image_build_id(file->image) : "",
        .offset = offset};
    *known = (uint64_t)(is_wanted(reader, file, name ?: "")
                            ? call_counts_add_function(reader->counts, function)
                            : NO_FUNCTION) +
             1;
    return (uint32_t)(*known - 1);
}

/* Returns the cell's node plus 1, or 0. An unwanted function shares the node of its caller. */
static uint32_t take_cell(struct cell_reader *reader, const uint32_t *nodes_by_cell, size_t index)
{
    const struct call_cell *cell = &reader->cells[index];
    struct call_counts *counts = reader->counts;
    if (cell->kind == CELL_THREAD)
        return call_counts_thread(counts, index, cell->thread.pid, cell->thread.tid,
                                  cell->thread.name) +
               1;
    if (cell->kind != CELL_CALL || cell->parent >= index || !nodes_by_cell[cell->parent])
        return 0;
    const uint32_t parent = nodes_by_cell[cell->parent] - 1, function = function_of(reader, cell);
    const uint32_t node = function == NO_FUNCTION
                              ? parent
                              : call_counts_call(counts, parent, function, cell->call.calls);
    counts->probed_calls += cell->call.calls;
    call_counts_charge(counts, node, cell->call.self_ns, cell->call.wait_ns);
    return node + 1;
}

void preloaded_calls_parse(const char *bytes, size_t size, struct descriptor *descriptors,
                           size_t count, struct call_counts *counts)
{
    struct cell_reader reader = {.cells = (const void *)bytes,
                                 .count = size / sizeof *reader.cells,
                                 .descriptors = descriptors,
                                 .descriptor_count = count,
                                 .counts = counts};
    AUTO_FREE uint32_t *nodes_by_cell = alloc_zeroed(reader.count + 1, sizeof *nodes_by_cell);
    programs_init(&reader.programs);
    if (reader.count) {
        counts->lost += reader.cells->head.lost;
        counts->cost_ns = reader.cells->head.cost_ns;
        counts->has_stack_switches = reader.cells->head.has_stack_switches;
    }
    for (size_t i = 1; i < reader.count;
         i +=
         1 + (reader.cells[i].kind == CELL_MODULE ? (size_t)reader.cells[i].module.path_cells : 0))
        nodes_by_cell[i] = take_cell(&reader, nodes_by_cell, i);
    programs_free(&reader.programs);
    map_free(&reader.files);
    map_free(&reader.functions);
}

void preloaded_calls_read(int fd, struct descriptor *descriptors, size_t count,
                          struct call_counts *counts)
{
    struct call_cell head = {0};
    const size_t size = pread(fd, &head, sizeof head, 0) > 0
                            ? MIN(head.head.used, (uint64_t)MAX_CELLS) * sizeof head
                            : 0;
    AUTO_FREE char *bytes = alloc_bytes(size + 1);
    preloaded_calls_parse(bytes, (size_t)MAX(pread(fd, bytes, size, 0), 0), descriptors, count,
                          counts);
}
