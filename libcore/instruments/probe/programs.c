#include "libcore/instruments/probe/programs.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/symbol/debug_files.h"

#define STUCK_NS (300 * MILLISECOND_NS)
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)

static void take_notice(void *context, const struct event *event)
{
    error_set(context, ERROR_BLOCKED, "%.*s; see ptop --stuck", (int)strcspn(event->text, ","),
              event->text);
}

void programs_init(struct programs *programs)
{
    *programs = (struct programs){0};
    module_cache_init(&programs->modules, (struct event_sink){take_notice, &programs->failure});
}

void programs_free(struct programs *programs)
{
    vec_each (file, &programs->files) {
        symbol_table_free(&(*file)->symbols);
        map_free(&(*file)->variables);
        image_close((*file)->image);
        image_close((*file)->debug_image);
        free(*file);
    }
    vec_free(&programs->files);
    module_cache_free(&programs->modules);
    intern_free(&programs->texts);
}

/* A path alone stands for whichever file a target has under that name. */
static struct program_file *add_file(struct programs *programs, pid_t tid, struct region region)
{
    region.path = intern_text(&programs->texts, region.path);
    vec_each (file, &programs->files)
        if ((*file)->path == region.path && (!tid || (*file)->region.inode == region.inode))
            return *file;
    return *vec_push(&programs->files,
                     NEW(struct program_file, region.path, .tid = tid, .region = region));
}

/* A thread in a wait that may hang, which has not run by a second look; or 0. */
static pid_t find_stuck_thread(pid_t pid)
{
    struct task_reader reader = {.reader.timeout_ns = STUCK_NS, .budget_ns = SECOND_NS};
    AUTO_VEC facts_list threads = {0};
    AUTO_VEC facts_list later = {0};
    pid_t stuck = 0;
    thread_facts_list(&threads, pid);
    thread_facts_read(&reader, &threads, true);
    vec_each (facts, &threads)
        if (thread_may_hang(facts))
            vec_push(&later, (struct thread_facts){pid, facts->tid});
    if (later.count) {
        nanosleep((struct timespec[]){clock_timespec(STUCK_NS)}, NULL);
        thread_facts_read(&reader, &later, true);
    }
    for (size_t i = 0, next = 0; i < threads.count && next < later.count; i++) {
        const struct thread_facts *now =
            thread_may_hang(&threads.items[i]) ? &later.items[next++] : NULL;
        stuck =
            now && thread_may_hang(now) && now->turns == threads.items[i].turns ? now->tid : stuck;
    }
    reader_close(&reader.reader);
    return stuck;
}

bool programs_add_process(struct programs *programs, const struct process_label *process,
                          enum probe_use use, struct error *error)
{
    AUTO_REGION_MAP struct region_map map = {0};
    const pid_t pid = process->id.pid, tid = proc_live_thread(pid),
                stuck = use != LISTING ? find_stuck_thread(pid) : 0;
    char program[PATH_MAX] = "";
    if (stuck)
        return fail(error, ERROR_BLOCKED,
                    "thread %d of process %d (%s) is stuck, so its code cannot be probed; see ptop "
                    "--why %d",
                    stuck, pid, process->name, pid);
    if (use == ATTACHING_TARGETS && tid && tid != pid)
        return fail(error, ERROR_BLOCKED,
                    "the first thread of process %d (%s) has exited, and the kernel arms code by "
                    "that; add --everywhere",
                    pid, process->name);
    const struct read_result result = maps_read(&programs->modules.reader, tid, "maps", &map);
    if (result.error || result.blocked)
        return process_fail_read(process, "the mappings", &result, error);
    proc_read_link(proc_path(tid, 0, "exe").text, program, sizeof program);
    maps_strip_if_deleted(tid, proc_path(tid, 0, "exe").text, program);
    vec_each (region, &map.regions)
        if (region->protection & PROTECT_EXECUTE && region_has_file(region))
            add_file(programs, tid, *region)->is_program |= strcmp(region->path, program) == 0;
    return true;
}

void programs_add_own(struct programs *programs, uint64_t address)
{
    AUTO_REGION_MAP struct region_map map = {0};
    maps_read(&programs->modules.reader, getpid(), "maps", &map);
    struct region *region = region_map_find(&map, address);
    if (!region || !region_has_file(region))
        return;
    region->path = intern_text(&programs->texts, region->path);
    vec_push(&programs->files,
             NEW(struct program_file, region->path, .tid = getpid(), .region = *region));
}

struct program_file *programs_add_path(struct programs *programs, const char *path)
{
    vec_each (file, &programs->files)
        if (strcmp((*file)->path, path) == 0)
            return *file;
    AUTO_FREE char *real = realpath(path, NULL);
    struct program_file *file = real ? add_file(programs, 0, (struct region){.path = real}) : NULL;
    if (file && strcmp(text_base_name(path), text_base_name(real)) != 0)
        file->alias = intern_text(&programs->texts, text_base_name(path));
    return file;
}

struct program_file *programs_add_name(struct programs *programs, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    if (command_find(name, &text, &(struct error){0}))
        return programs_add_path(programs, buffer_text(&text));
    glob_t found = {0};
    struct utsname system = {0};
    uname(&system);
    buffer_format(&text, "{/usr,}/{lib/%s-linux-*,lib64,lib,local/lib}/%s{.so.[0-9]*,,.[0-9]*,.so}",
                  system.machine, name);
    const char *path =
        glob(buffer_text(&text), GLOB_BRACE, NULL, &found) == 0 ? found.gl_pathv[0] : NULL;
    struct program_file *file = path ? programs_add_path(programs, path) : NULL;
    globfree(&found);
    return file;
}

/* The loader of a program that is about to be run anyway. With --list it runs none of its code. */
static void list_libraries(const char *loader, const char *program, struct buffer *listing)
{
    char *const argv[] = {(char *)loader, "--list", (char *)program, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;
    if (shortage_check(pipe2(ends, O_CLOEXEC)) < 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int failure = posix_spawn(&child, loader, &actions, NULL, argv, environ);
    shortage_note_start("a helper process", failure);
    posix_spawn_file_actions_destroy(&actions);
    close_fd(&ends[1]);
    for (ssize_t size; listing->size < 1 << 20 &&
                       (size = read(ends[0], buffer_reserve(listing, PATH_MAX), PATH_MAX)) > 0;)
        listing->size += (size_t)size;
    close_fd(&ends[0]);
    if (!failure)
        child_end(child);
}

void programs_add_command(struct programs *programs, const char *path)
{
    struct program_file *file = programs_add_path(programs, path);
    const struct image *image = file ? program_image(programs, file) : NULL;
    AUTO_BUFFER struct buffer listing = {0};
    char loader[PATH_MAX];
    if (!image)
        return;
    file->is_program = true;
    if (image_loader(image, loader, sizeof loader) && text_after(text_base_name(loader), "ld-"))
        list_libraries(loader, file->path, &listing);
    char *lines = buffer_text(&listing);
    for (char *line; (line = strsep(&lines, "\n"));) {
        char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
        if (address)
            *address = '\0';
        if (strchr(line, '/'))
            programs_add_path(programs, text_trim(arrow ? arrow + strlen(" =>") : line));
    }
}

bool program_is_named(const struct program_file *file, struct descriptor *descriptor)
{
    const char *module = descriptor->parts[IN_MODULE];
    AUTO_FREE char *real = strchr(module, '/') ? realpath(module, NULL) : NULL;
    const bool is_given =
        real ? strcmp(real, file->path) == 0 : file->is_program && strcmp(module, "a.out") == 0;
    return descriptor_matches(descriptor, IN_MODULE,
                              is_given ? module : text_base_name(file->path)) ||
           (file->alias && descriptor_matches(descriptor, IN_MODULE, file->alias));
}

struct image *program_image(struct programs *programs, struct program_file *file)
{
    struct module_cache *modules = &programs->modules;
    if (!file->is_tried)
        file->image =
            image_open(file->tid ? module_cache_open(modules, file->tid, &file->region)
                                 : reader_open(&modules->reader, file->path, file->region.inode,
                                               MAX_COPIED_BYTES, &(struct read_result){0}));
    file->is_tried = true;
    return file->image;
}

/* Adds those of the file and of its debug file, which is looked for only once. */
static void add_symbols(struct programs *programs, struct program_file *file,
                        struct symbol_table *table)
{
    const struct image *image = program_image(programs, file);
    if (!image)
        return;
    if (!file->has_symbols && !file->has_variables)
        file->debug_image = image_open(module_cache_open_debug_file(
                                &programs->modules, file->tid ?: getpid(), image, file->path))
                                ?: debug_files_open_mini(image);
    symbol_table_add(table, image, image_base(image));
    if (file->debug_image)
        symbol_table_add(table, file->debug_image, image_base(image));
}

struct symbol_table *program_symbols(struct programs *programs, struct program_file *file)
{
    if (!file->has_symbols)
        add_symbols(programs, file, &file->symbols);
    file->has_symbols = true;
    return &file->symbols;
}

static void add_variable(void *variables, const struct symbol *symbol)
{
    uint64_t *offset = &map_put(variables, hash_bytes(symbol->name, strlen(symbol->name)))->number;
    *offset = *offset && *offset != symbol->offset ? UINT64_MAX : symbol->offset;
}

bool program_find_variable(struct programs *programs, struct program_file *file, const char *name,
                           uint64_t *offset)
{
    if (!file->has_variables) {
        CLEANUP(symbol_table_free) struct symbol_table table = {.has_variables = true};
        add_symbols(programs, file, &table);
        symbol_table_each(&table, add_variable, &file->variables);
    }
    file->has_variables = true;
    const union map_value *found = map_find(&file->variables, hash_bytes(name, strlen(name)));
    *offset = found ? found->number : UINT64_MAX;
    return *offset != UINT64_MAX;
}
