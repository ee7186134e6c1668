#include "libcore/instruments/heap/ledger_reader.h"

#include <errno.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/allocator.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/target.h"

struct destination {
    char *next;
    size_t left;
};

static void take_bytes(void *context, UNUSED size_t index, const char *bytes, size_t size)
{
    struct destination *to = context;
    size = MIN(size, to->left);
    *to = (struct destination){mempcpy(to->next, bytes, size), to->left - size};
}

static bool read_live(void *context, uint64_t address, void *out, size_t size)
{
    struct ledger_reader *reader = context;
    struct destination to = {out, size};
    if (reader->failure.error)
        return false;
    const struct read_result result =
        reader_read_at(&reader->atlas->tracker.reader, proc_path(reader->atlas->tid, 0, "mem").text,
                       address, size, (struct read_sink){.data = take_bytes, .context = &to});
    if (result.blocked || result.error == EACCES || result.error == EPERM)
        reader->failure = result;
    return !to.left;
}

static const struct source_location *name_frame(void *context, struct frame frame)
{
    const struct ledger_reader *reader = context;
    const struct namer namer = symbolizer_namer(reader->atlas->symbolizer);
    if (frame.module >= reader->modules.count)
        return location_of_pseudo(PSEUDO_CUT);
    frame.module = reader->modules.items[frame.module];
    return namer.name(namer.context, frame);
}

struct ledger_reader *ledger_reader_new(const struct process_label *process)
{
    struct ledger_reader *reader = NEW(struct ledger_reader, *process, atlas_new(process->id.pid));
    reader->book = (struct logbook){{read_live, reader}, .stacks.namer = {name_frame, reader}};
    return reader;
}

void ledger_reader_free(struct ledger_reader *reader)
{
    if (!reader)
        return;
    atlas_free(reader->atlas);
    region_map_free(&reader->regions);
    logbook_free(&reader->book);
    vec_free(&reader->modules);
    free(reader);
}

bool process_fail_about(const struct process_label *process, struct error *error)
{
    const struct error reason = *error;
    return fail(error, reason.kind, "process %d (%s): %s", process->id.pid, process->name,
                reason.text);
}

static bool refresh_regions(struct ledger_reader *reader, struct error *error)
{
    region_map_free(&reader->regions);
    reader->regions = (struct region_map){0};
    return atlas_refresh(reader->atlas, &reader->process, &reader->regions, error);
}

static bool check_reads(const struct ledger_reader *reader, struct error *error)
{
    return !reader->failure.error ||
           process_fail_read(&reader->process, "the memory", &reader->failure, error);
}

bool ledger_reader_look(struct ledger_reader *reader, struct error *error)
{
    if (!refresh_regions(reader, error))
        return false;
    proc_read_name(reader->process.id.pid, 0, reader->process.name);
    vec_each (placed, &reader->atlas->images)
        if (strcmp(text_base_name(placed->module->module.path), LEDGER_LIBRARY) == 0 &&
            image_find_export(placed->module->image, LEDGER_SYMBOL, &reader->book.address))
            reader->book.address += placed->range.start;
    return !reader->book.address || logbook_refresh(&reader->book, error) ||
           (check_reads(reader, error) && process_fail_about(&reader->process, error));
}

bool ledger_reader_open(struct ledger_reader *reader, struct error *error)
{
    if (!ledger_reader_look(reader, error))
        return false;
    return reader->book.address ||
           fail(error, ERROR_UNFIT, "process %d (%s) keeps no log of its allocations; %s",
                reader->process.id.pid, reader->process.name,
                allocator_other_remedy(reader->atlas) ?: "start it with mallocdebug -- COMMAND");
}

bool ledger_reader_finish(struct ledger_reader *reader, struct error *error)
{
    logbook_read_stacks(&reader->book);
    if (reader->modules.count < reader->book.modules.count)
        refresh_regions(reader, &(struct error){0});
    while (reader->modules.count < reader->book.modules.count) {
        const struct logged_module *module = &reader->book.modules.items[reader->modules.count];
        const struct region *mapped = region_map_find(&reader->regions, module->code.start);
        const bool is_there = module->is_loaded && mapped && mapped->protection & PROTECT_EXECUTE;
        const uint32_t number = atlas_add_module(reader->atlas, is_there ? mapped : &module->code);
        vec_push(&reader->modules, number);
    }
    return check_reads(reader, error);
}
