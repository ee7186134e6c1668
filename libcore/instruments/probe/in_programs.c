/* The providers for user code: functions and static probes. */

#include <errno.h>
#include <fnmatch.h>

#include "libcore/base/text.h"
#include "libcore/instruments/probe/operand.h"
#include "libcore/instruments/probe/search.h"
#include "libcore/linux/arch.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/function_exits.h"
#include "libcore/symbol/usdt.h"

static bool list_programs(struct search *search, struct error *error)
{
    const struct catalog_request *request = search->request;
    const enum probe_use use = request->is_listing            ? LISTING
                               : request->attaches_everywhere ? ATTACHING_EVERYWHERE
                                                              : ATTACHING_TARGETS;
    if (search->has_programs)
        return true;
    if (request->program)
        programs_add_command(&search->programs, request->program);
    vec_each (process, &request->processes.items)
        if (!programs_add_process(&search->programs, process, use, error))
            return false;
    return search->has_programs = true;
}

/* The set's files have the same indexes as `programs`, but only those in use are kept open. */
static uint32_t keep_file(struct search *search, const struct program_file *file)
{
    struct probe_set *set = search->set;
    uint32_t index = 0;
    while (search->programs.files.items[index] != file)
        index++;
    while (set->files.count <= index)
        vec_push(&set->files, (struct probe_file){.fd = -1});
    if (!set->files.items[index].path)
        set->files.items[index] =
            (struct probe_file){.path = search_text(search, file->path),
                                .build_id = search_text(search, image_build_id(file->image)),
                                .fd = copy_fd(image_fd(file->image))};
    return index;
}

static void leave_out(struct search *search, const char *function, const char *reason)
{
    vec_push(&search->set->omissions,
             (struct omission){.function = search_text(search, function), .reason = reason});
}

struct file_search {
    struct search *search;
    struct program_file *file;
    bool has_go;
    struct map refused; /* by offset, and by name */
};

/* A Go program's C and assembly keep to other conventions. */
static bool is_go_name(const char *name)
{
    return strchr(name, '.') &&
           fnmatch("*.@(abi0|@(isra|part|constprop).+([0-9]))", name, FNM_EXTMATCH) != 0;
}

/* Of a function's names, the one that a programmer would write is used if that matches too. */
static void match_symbol(void *context, const struct symbol *symbol)
{
    struct file_search *self = context;
    struct search *search = self->search;
    struct descriptor *descriptor = search->descriptor;
    AUTO_FREE char *name = demangle(symbol->name);
    struct probe probe = {.provider = PROVIDER_PID,
                          .module = text_base_name(self->file->path),
                          .function = name,
                          .offset = symbol->offset,
                          .size = symbol->size};
    if (strstr(symbol->name, ".cold") || search_is_over_limit(search) ||
        !(descriptor_matches(descriptor, IN_FUNCTION, name) ||
          strcmp(descriptor->parts[IN_FUNCTION], symbol->name) == 0) ||
        !descriptor_matches_ends(descriptor, &probe))
        return;
    if (symbol->is_indirect) {
        search->matches++;
        map_put(&self->refused, hash_bytes(name, strlen(name)));
        if (!map_put(&self->refused, symbol->offset)->number++)
            leave_out(search, name,
                      "it only chooses among versions for each CPU; probe those, with a glob");
        return;
    }
    probe.file = keep_file(search, self->file);
    probe.is_in_go_program = self->has_go;
    const bool is_go = self->has_go && is_go_name(symbol->name);
    struct probe *added = map_find(&self->refused, symbol->offset)
                              ? NULL
                              : search_add(search, hash_mix(probe.file, probe.offset), probe);
    if (added)
        search_add_entry(search, is_go ? arch_convention.go_arguments : arch_convention.arguments,
                         TEXT_OF_USER)
            ->offset = probe.offset;
}

/*
 * Gives each new probe its usual name. It also drops an old symbol version whose name was refused
 * as an IFUNC, since that version would see hardly any of the calls.
 */
static void choose_names(const struct file_search *self, size_t first)
{
    struct search *search = self->search;
    for (size_t i = first; i < search->set->probes.count; i++) {
        struct probe *probe = &search->set->probes.items[i];
        const struct symbol *usual = symbol_table_find(&self->file->symbols, probe->offset);
        AUTO_FREE char *name = usual ? demangle(usual->name) : NULL;
        if (map_find(&self->refused, hash_bytes(probe->function, strcspn(probe->function, "@"))))
            probe->wants_entry = probe->wants_return = false;
        if (name && descriptor_matches(search->descriptor, IN_FUNCTION, name))
            probe->function = search_text(search, name);
    }
}

static void search_functions_in(struct search *search, struct program_file *file)
{
    const struct image *image = program_image(&search->programs, file);
    struct file_search self = {
        .search = search, .file = file, .has_go = image && image_is_of_go(image)};
    const size_t first = search->set->probes.count;
    symbol_table_each(program_symbols(&search->programs, file), match_symbol, &self);
    choose_names(&self, first);
    if (search->set->probes.count > first)
        vec_push(&search->matched_files,
                 (struct matched_file){.descriptor = search->descriptor, .file = file});
    map_free(&self.refused);
}

static struct fetch fetch_of_operand(struct search *search, struct program_file *file,
                                     const struct usdt_probe *probe, const char *operand)
{
    char name[MAX_OPERAND_SIZE];
    uint64_t offset;
    struct fetch fetch = operand_parse_variable(operand, name);
    if (!fetch.kind)
        return operand_parse(operand);
    if (!program_find_variable(&search->programs, file, name, &offset))
        return (struct fetch){0};
    fetch.offset = (int64_t)((uint64_t)fetch.offset + offset - probe->offset);
    return fetch;
}

static void add_static_probe(struct search *search, struct program_file *file,
                             const struct usdt_probe *found)
{
    const uint32_t index = keep_file(search, file);
    const uint64_t identity =
        hash_mix(hash_mix(index, hash_bytes(found->provider, strlen(found->provider))),
                 hash_bytes(found->name, strlen(found->name)));
    const bool is_new = search_add(search, identity,
                                   (struct probe){.provider = PROVIDER_USDT,
                                                  .module = text_base_name(file->path),
                                                  .function = found->provider,
                                                  .point = found->name,
                                                  .wants_entry = true,
                                                  .file = index});
    const union map_value *known = map_find(&search->indexes, hash_mix(PROVIDER_USDT, identity));
    struct site site = {.is_entry = true,
                        .offset = found->offset,
                        .file_offset = found->file_offset,
                        .semaphore = found->semaphore};
    const char *list = found->arguments;
    char operand[MAX_OPERAND_SIZE];
    for (size_t i = 0; i < MAX_PROBE_ARGUMENTS && operand_next(&list, operand, sizeof operand);
         i++) {
        static const char *const types[2][9] = {
            {[1] = "uint8_t", "uint16_t", [4] = "uint32_t", [8] = "uint64_t"},
            {[1] = "int8_t", "int16_t", [4] = "int32_t", [8] = "int64_t"}};
        const struct fetch fetch = site.plan.arguments[i] =
            fetch_of_operand(search, file, found, operand);
        if (is_new)
            search_add_argument(
                search,
                (struct probe_argument){.type = types[fetch.is_signed][fetch.size] ?: "unknown"});
    }
    if (known &&
        !map_put(&search->indexes, hash_mix(hash_mix(PROVIDERS, index), found->offset))->number++)
        search_add_site(search, site)->probe = (uint32_t)known->number - 1;
}

static void search_static_probes_in(struct search *search, struct program_file *file)
{
    const struct image *image = program_image(&search->programs, file);
    AUTO_VEC usdt_list probes = {0};
    if (image && image_layout(image)->word_size == sizeof(void *))
        usdt_read(image, &probes);
    vec_each (probe, &probes)
        if (descriptor_matches(search->descriptor, IN_FUNCTION, probe->provider) &&
            descriptor_matches(search->descriptor, IN_NAME, probe->name))
            add_static_probe(search, file, probe);
}

/* A module that no target has may be loaded later, or is for the whole system. */
static bool search_files(struct search *search,
                         void (*search_in)(struct search *, struct program_file *),
                         struct error *error)
{
    struct descriptor *descriptor = search->descriptor;
    struct programs *programs = &search->programs;
    const char *module = descriptor->parts[IN_MODULE];
    bool has_module = false;
    if (!list_programs(search, error))
        return false;
    for (int round = 0;
         round < 2 && !strchr(module, '/') && !(descriptor->prefers_program && search->matches);
         round++) {
        vec_each (file, &programs->files) {
            if ((*file)->is_program == round || !program_is_named(*file, descriptor))
                continue;
            has_module = true;
            search_in(search, *file);
        }
    }
    const bool is_literal = *module && !strpbrk(module, "*?[{");
    struct program_file *file = strchr(module, '/')         ? programs_add_path(programs, module)
                                : !has_module && is_literal ? programs_add_name(programs, module)
                                                            : NULL;
    const bool is_readable = file && program_image(programs, file);
    errno = 0; /* it may be a FUSE server's; a shortage of our own has been noted */
    if (is_readable)
        search_in(search, file);
    else if (strchr(module, '/') || (is_literal && !programs->files.count))
        return fail(error, ERROR_FAILED,
                    "%.200s is no program or library that can be read; give its whole path",
                    module);
    return programs->files.count ||
           fail(error, ERROR_USAGE,
                "whose code? Give a process or a command, or a file as the module");
}

bool search_functions(struct search *search, struct error *error)
{
    return search_files(search, search_functions_in, error);
}

bool search_static_probes(struct search *search, struct error *error)
{
    return search_files(search, search_static_probes_in, error);
}

static struct fetch fetch_of_exit(const struct function_exit *exit)
{
    if (exit->exit_kind == EXIT_BY_TABLE_JUMP)
        return (struct fetch){.offset = (int64_t)(exit->target - exit->offset),
                              .size = sizeof(uint64_t),
                              .kind = FETCH_MEMORY,
                              .base = (__u8)arch_convention.ip_word};
    return operand_parse(exit->exit_kind == EXIT_BY_RETURN ? arch_convention.result
                                                           : exit->operand);
}

static const char *add_exits(struct search *search, size_t entry_index, const struct image *image,
                             const struct function_exits *exits)
{
    struct probe_set *set = search->set;
    const struct site entry = set->sites.items[entry_index];
    AUTO_MAP struct map indexes = {0};
    vec_each (exit, &exits->items)
        if (exit->exit_kind == EXIT_BY_COMPUTED && !fetch_of_exit(exit).kind)
            return "it jumps to where we cannot follow";
    map_put(&indexes, entry.offset)->number = entry_index + 1;
    vec_each (exit, &exits->items) {
        uint64_t *index = &map_put(&indexes, exit->offset)->number;
        if (!*index) {
            vec_push(&set->sites, (struct site){entry.probe, .offset = exit->offset});
            *index = set->sites.count;
        }
        struct site *site = &set->sites.items[*index - 1];
        image_file_offset(image, site->offset, &site->file_offset);
        site->is_for_loops |= !exit->exit_kind;
        site->loops_back |= exit->loops_back;
        if (!exit->exit_kind)
            continue;
        site->exit_kind = exit->exit_kind;
        site->target = exit->target;
        site->plan.result = fetch_of_exit(exit);
    }
    return NULL;
}

static const char *check_mapping(const struct program_file *file, const struct site *site)
{
    if (reader_has_copied(image_fd(file->image)))
        return "its file is on a network or FUSE mount";
    return image_count_mappings(file->image, site->file_offset, false)
               ? NULL
               : "its code is in writable memory";
}

/* See docs/linux.md on semaphores. */
static const char *check_static_probe(const struct search *search, struct site *site)
{
    const struct program_file *file =
        search->programs.files.items[search->set->probes.items[site->probe].file];
    const bool is_loaded_later = !file->tid || search->request->attaches_everywhere;
    site->needs_loaded_file =
        site->semaphore && (image_count_mappings(file->image, site->semaphore, true) > 1 ||
                            image_count_mappings(file->image, site->file_offset, false) > 1);
    if (site->needs_loaded_file && is_loaded_later)
        return "its file's segments share pages, so it can be armed only in a process that has "
               "loaded it; give a pid";
    return check_mapping(file, site);
}

/*
 * Returns why it cannot be probed, or NULL. Exits are needed only for returns and loops to the
 * entry.
 */
static const char *find_function_sites(struct search *search, size_t index)
{
    struct site *entry = &search->set->sites.items[index];
    struct probe *probe = &search->set->probes.items[entry->probe];
    struct program_file *file = search->programs.files.items[probe->file];
    struct function_exits exits = {0};
    if (!image_file_offset(file->image, probe->offset, &entry->file_offset))
        return "its code is not in the file";
    const char *obstacle =
        check_mapping(file, entry) ?: exits_check_entry(file->image, probe->offset);
    if (obstacle)
        return obstacle;
    obstacle = exits_find(&exits, file->image, &file->symbols,
                          (struct code_extent){probe->offset, probe->size});
    probe->loops_to_start = exits.loops_to_start;
    const bool needs_exits = probe->wants_return || probe->loops_to_start;
    if (needs_exits && !obstacle)
        obstacle = add_exits(search, index, file->image, &exits);
    vec_free(&exits.items);
    return needs_exits ? obstacle : NULL;
}

void search_find_sites(struct search *search)
{
    struct probe_set *set = search->set;
    for (size_t i = 0, count = set->sites.count; i < count; i++) {
        struct probe *probe = &set->probes.items[set->sites.items[i].probe];
        const char *obstacle = probe->provider == PROVIDER_USDT
                                   ? check_static_probe(search, &set->sites.items[i])
                               : probe->provider == PROVIDER_PID ? find_function_sites(search, i)
                                                                 : NULL;
        if (obstacle && (probe->wants_entry || probe->wants_return)) {
            leave_out(search, probe->point ?: probe->function, obstacle);
            probe->wants_entry = probe->wants_return = false;
        }
    }
}

/* It has a frame, as most functions do. */
__attribute__((noinline)) void catalog_calibration_call(void)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}

static struct program_file *find_own_code(struct search *search, uint64_t *offset)
{
    const uintptr_t address = (uintptr_t)catalog_calibration_call;
    const size_t first = search->programs.files.count;
    programs_add_own(&search->programs, address);
    struct program_file *file =
        search->programs.files.count > first ? search->programs.files.items[first] : NULL;
    return file && program_image(&search->programs, file) &&
                   image_code_offset(
                       file->image, address - file->region.start + file->region.file_offset, offset)
               ? file
               : NULL;
}

void search_add_calibration(struct search *search)
{
    struct probe_set *set = search->set;
    uint64_t offset;
    struct program_file *file = find_own_code(search, &offset);
    const struct code_extent *extent = file ? image_function_at(file->image, offset) : NULL;
    if (!extent)
        return;
    struct probe *probe = vec_push(&set->probes, (struct probe){.provider = PROVIDER_PID,
                                                                .module = "",
                                                                .function = "",
                                                                .wants_entry = true,
                                                                .wants_return = true,
                                                                .is_calibration = true,
                                                                .file = keep_file(search, file),
                                                                .offset = extent->start,
                                                                .size = extent->size});
    search_add_site(search, (struct site){.is_entry = true, .offset = extent->start});
    if (find_function_sites(search, set->sites.count - 1)) {
        set->sites.count--;
        set->probes.count = (size_t)(probe - set->probes.items);
    }
}
