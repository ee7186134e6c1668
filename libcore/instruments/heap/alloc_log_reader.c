#include "libcore/instruments/heap/alloc_log_reader.h"

#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/heap/allocator.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/target.h"

static bool read_live(void *context, uint64_t address, void *out, size_t size)
{
    struct alloc_log_reader *reader = context;
    AUTO_BUFFER struct buffer bytes = {0};
    if (reader->failure.error)
        return false;
    const struct read_result result =
        reader_read_into(&reader->module_map->modules.reader,
                         proc_path(reader->module_map->tid, 0, "mem").text, address, size, &bytes);
    if (result.blocked || result.error == EACCES || result.error == EPERM)
        reader->failure = result;
    memcpy(out, buffer_text(&bytes), MIN(bytes.size, size));
    return bytes.size >= size;
}

static const struct source_location *name_frame(void *context, struct frame frame)
{
    const struct alloc_log_reader *reader = context;
    const struct namer namer = symbolizer_namer(reader->module_map->symbolizer);
    if (frame.module >= reader->modules.count)
        return location_of_pseudo(PSEUDO_CUT);
    frame.module = reader->modules.items[frame.module];
    return namer.name(namer.context, frame);
}

struct alloc_log_reader *alloc_log_reader_new(const struct process_label *process)
{
    struct alloc_log_reader *reader =
        NEW(struct alloc_log_reader, *process, module_map_new(process->id.pid));
    reader->parsed_log =
        (struct parsed_log){.memory = {read_live, reader}, .stacks.namer = {name_frame, reader}};
    return reader;
}

void alloc_log_reader_free(struct alloc_log_reader *reader)
{
    if (!reader)
        return;
    module_map_free(reader->module_map);
    region_map_free(&reader->regions);
    parsed_log_free(&reader->parsed_log);
    vec_free(&reader->modules);
    free(reader);
}

bool process_fail_about(const struct process_label *process, struct error *error)
{
    const struct error reason = *error;
    return fail(error, reason.kind, "process %d (%s): %s", process->id.pid, process->name,
                reason.text);
}

static bool refresh_regions(struct alloc_log_reader *reader, struct error *error)
{
    struct module_map *module_map = reader->module_map;
    region_map_free(&reader->regions);
    struct read_result result = maps_check_access(&module_map->modules.reader, module_map->pid);
    module_map->tid = proc_live_thread(module_map->pid);
    if (!result.error)
        result = maps_read(&module_map->modules.reader, module_map->tid, "maps", &reader->regions);
    if (result.error)
        return process_fail_read(&reader->process, "the memory", &result, error);
    if (!reader->regions.regions.count || !process_is_present(reader->process.id))
        return process_fail_gone(&reader->process, error);
    module_map_set_regions(module_map, &reader->regions);
    return true;
}

static bool check_reads(const struct alloc_log_reader *reader, struct error *error)
{
    return !reader->failure.error ||
           process_fail_read(&reader->process, "the memory", &reader->failure, error);
}

static bool await_loader(struct alloc_log_reader *reader, struct error *error)
{
    enum { POLL_US = 5000 };
    const int64_t deadline_ns = clock_now_ns() + 2 * SECOND_NS;
    while (refresh_regions(reader, error)) {
        proc_read_name(reader->process.id.pid, 0, reader->process.name);
        if (!allocator_is_loading(reader->module_map, &reader->regions))
            return true;
        if (clock_now_ns() > deadline_ns)
            return fail(
                error, ERROR_FAILED,
                "process %d (%s) is still loading its libraries; try again, or see ptop --why",
                reader->process.id.pid, reader->process.name);
        usleep(POLL_US);
    }
    return false;
}

bool alloc_log_reader_try_open(struct alloc_log_reader *reader, struct error *error)
{
    if (!await_loader(reader, error))
        return false;
    reader->parsed_log.address = allocator_find_log_export(reader->module_map, ALLOC_LOG_SYMBOL);
    return !reader->parsed_log.address || parsed_log_refresh(&reader->parsed_log, error) ||
           (check_reads(reader, error) && process_fail_about(&reader->process, error));
}

bool alloc_log_reader_open(struct alloc_log_reader *reader, struct error *error)
{
    if (!alloc_log_reader_try_open(reader, error))
        return false;
    return reader->parsed_log.address ||
           fail(error, ERROR_UNFIT, "process %d (%s) keeps no log of its allocations; %s",
                reader->process.id.pid, reader->process.name,
                allocator_other_remedy(reader->module_map)
                    ?: "start it with mallocdebug -- COMMAND");
}

bool alloc_log_reader_finish(struct alloc_log_reader *reader, struct error *error)
{
    parsed_log_read_stacks(&reader->parsed_log);
    if (reader->modules.count < reader->parsed_log.modules.count)
        refresh_regions(reader, &(struct error){0});
    while (reader->modules.count < reader->parsed_log.modules.count) {
        const struct logged_module *module =
            &reader->parsed_log.modules.items[reader->modules.count];
        const struct region *mapped = region_map_find(&reader->regions, module->code.start);
        const bool is_there = module->is_loaded && mapped && mapped->protection & PROTECT_EXECUTE;
        vec_push(
            &reader->modules,
            module_map_load(reader->module_map, is_there ? mapped : &module->code).module->number);
    }
    return check_reads(reader, error);
}
