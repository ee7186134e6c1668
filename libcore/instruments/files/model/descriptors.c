#include "libcore/instruments/files/model/descriptors.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libcore/base/path.h"
#include "libcore/base/vec.h"

struct table_entry {
    struct file_name *name;
    bool closes_on_exec;
};

struct descriptor_table {
    unsigned references;
    struct map by_fd;
};

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

static void count_below(struct name_pool *pool, const char *text, int change)
{
    for (uint64_t hash = 0; *text; hash = hash_mix(hash, (uint8_t)*text++))
        if (*text == '/' && (map_put(&pool->counts, hash)->number += (uint64_t)change) == 0)
            map_remove(&pool->counts, hash);
}

static bool has_names_below(const struct name_pool *pool, const char *directory)
{
    uint64_t hash = 0;
    while (*directory)
        hash = hash_mix(hash, (uint8_t)*directory++);
    return map_find(&pool->counts, hash);
}

static void unlist(struct file_name *name)
{
    const uint64_t key = hash_text(name->path.text);
    if (map_get(&name->pool->by_text, key) != name)
        return;
    map_remove(&name->pool->by_text, key);
    count_below(name->pool, name->path.text, -1);
}

static void enlist(struct file_name *name)
{
    const uint64_t key = hash_text(name->path.text);
    struct file_name *former = map_get(&name->pool->by_text, key);
    if (former)
        unlist(former);
    map_put(&name->pool->by_text, key)->pointer = name;
    count_below(name->pool, name->path.text, 1);
}

/* Going into a directory and out again would make its name longer each time. */
static bool is_worth_keeping(const char *text)
{
    enum { MAX_DETOURS = 16 };
    size_t detours = 0;
    for (const char *rest = text; (rest = strstr(rest, "/../")); rest++)
        detours++;
    return detours <= MAX_DETOURS && strlen(text) < 2 * (size_t)PATH_MAX;
}

static struct file_name *find_name(const struct name_pool *pool, const char *text)
{
    struct file_name *name = map_get(&pool->by_text, hash_text(text));
    return name && strcmp(name->path.text, text) == 0 ? name : NULL;
}

static struct file_name *take_name(struct name_pool *pool, struct call_path path)
{
    if (!path.text || path.cut || !is_worth_keeping(path.text))
        return NULL;
    struct file_name *name = path.deleted ? NULL : find_name(pool, path.text);
    if (name) {
        name->path.has_links &= path.has_links;
        return file_name_hold(name);
    }
    name = NEW(struct file_name,
               .path = {.text = alloc_text(path.text),
                        .deleted = path.deleted,
                        .has_links = path.has_links},
               .references = 1, .pool = pool);
    if (!path.deleted)
        enlist(name);
    return name;
}

struct file_name *file_name_hold(struct file_name *name)
{
    if (name)
        name->references++;
    return name;
}

void file_name_release(struct file_name *name)
{
    assert(!name || name->references > 0);
    if (!name || --name->references)
        return;
    unlist(name);
    free((char *)name->path.text);
    free(name);
}

static void mark_deleted(struct name_pool *pool, const char *text)
{
    struct file_name *name = find_name(pool, text);
    if (name) {
        unlist(name);
        name->path.deleted = true;
    }
}

typedef VEC(struct file_name *) name_list;

static void add_names_from(const struct name_pool *pool, const char *path, name_list *names)
{
    struct file_name *itself = find_name(pool, path);
    if (itself)
        vec_push(names, itself);
    if (!has_names_below(pool, path))
        return;
    map_each (slot, &pool->by_text) {
        struct file_name *name = slot->value.pointer;
        if (name != itself && path_below(name->path.text, path))
            vec_push(names, name);
    }
}

/* Where the new name is unknown, so is that of the file. */
static void move_names(struct name_pool *pool, const struct call_path *paths, bool exchanges)
{
    AUTO_VEC name_list moved = {0};
    const char *from = paths[0].text, *to = paths[1].cut ? NULL : paths[1].text;
    if (!from || (to && strcmp(from, to) == 0))
        return;
    if (to && !exchanges)
        mark_deleted(pool, to);
    add_names_from(pool, from, &moved);
    if (to && exchanges && !path_below(to, from) && !path_below(from, to))
        add_names_from(pool, to, &moved);
    vec_each (name, &moved)
        unlist(*name);
    vec_each (slot, &moved) {
        struct call_path *path = &(*slot)->path;
        const char *rest = path_below(path->text, from);
        struct buffer text = {0};
        buffer_printf(&text, "%s%s", rest ? to ?: "..." : from,
                      rest ?: path_below(path->text, to ?: ""));
        free((char *)path->text);
        *path = (struct call_path){.text = buffer_text(&text), .cut = !to, .has_links = true};
        enlist(*slot);
    }
}

static void free_descriptor(void *pointer)
{
    struct table_entry *descriptor = pointer;
    if (descriptor)
        file_name_release(descriptor->name);
    free(descriptor);
}

/* Takes over the name. */
static void put(struct descriptor_table *table, int fd, struct file_name *name, bool closes_on_exec)
{
    union map_value *slot = map_put(&table->by_fd, (uint32_t)fd);
    free_descriptor(slot->pointer);
    slot->pointer = NEW(struct table_entry, .name = name, .closes_on_exec = closes_on_exec);
}

static struct descriptor_table *inherit(struct descriptor_table *table, bool shares)
{
    struct descriptor_table *result = shares ? table : NEW(struct descriptor_table, 0);
    result->references++;
    for (struct map_slot *slot = NULL; !shares && (slot = map_next(&table->by_fd, slot));) {
        const struct table_entry *descriptor = slot->value.pointer;
        put(result, (int)slot->key, file_name_hold(descriptor->name), descriptor->closes_on_exec);
    }
    return result;
}

static void release(struct descriptor_table *table)
{
    assert(table->references > 0);
    if (--table->references)
        return;
    map_free_with(&table->by_fd, free_descriptor);
    free(table);
}

struct descriptors descriptors_new(struct name_pool *pool)
{
    return (struct descriptors){.pool = pool,
                                .files = NEW(struct descriptor_table, .references = 1),
                                .directory = NEW(struct descriptor_table, .references = 1)};
}

struct descriptors descriptors_inherit(const struct descriptors *parent, uint64_t flags)
{
    return (struct descriptors){.pool = parent->pool,
                                .files = inherit(parent->files, flags & CLONE_FILES),
                                .directory = inherit(parent->directory, flags & CLONE_FS)};
}

void descriptors_free(struct descriptors *view)
{
    release(view->files);
    release(view->directory);
}

static void make_own(struct descriptor_table **table)
{
    struct descriptor_table *own = inherit(*table, false);
    release(*table);
    *table = own;
}

static void stop_sharing(struct descriptors *view, uint64_t flags)
{
    if (flags & CLONE_FILES)
        make_own(&view->files);
    if (flags & CLONE_FS)
        make_own(&view->directory);
}

void descriptors_forget_all(struct descriptors *view)
{
    map_free_with(&view->files->by_fd, free_descriptor);
    map_free_with(&view->directory->by_fd, free_descriptor);
}

static struct descriptor_table *table_of(const struct descriptors *view, int fd)
{
    return fd == AT_FDCWD ? view->directory : view->files;
}

static struct table_entry *find(const struct descriptors *view, int fd)
{
    return map_get(&table_of(view, fd)->by_fd, (uint32_t)fd);
}

struct file_name *descriptors_get(const struct descriptors *view, int fd)
{
    const struct table_entry *descriptor = find(view, fd);
    return descriptor ? descriptor->name : NULL;
}

bool descriptors_has(const struct descriptors *view, int fd)
{
    return find(view, fd);
}

void descriptors_set(struct descriptors *view, int fd, struct call_path path, bool closes_on_exec)
{
    put(table_of(view, fd), fd, take_name(view->pool, path), closes_on_exec);
}

void descriptors_forget(struct descriptors *view, int fd)
{
    free_descriptor(find(view, fd));
    map_remove(&table_of(view, fd)->by_fd, (uint32_t)fd);
}

bool descriptors_share(const struct descriptors *a, const struct descriptors *b, int fd)
{
    return table_of(a, fd) == table_of(b, fd);
}

enum effect {
    NO_EFFECT,
    CLOSES,
    CLOSES_RANGE,
    CLOSES_ANY, /* io_uring can */
    OPENS,
    DUPLICATES,
    DUPLICATES_ONTO,
    CONTROLS_FILE,
    CONTROLS_DEVICE,
    CHANGES_DIRECTORY,
    CHANGES_ROOT,
    UNSHARES,
    EXECUTES,
    RENAMES,
    REMOVES,
};

static enum effect find_effect(const struct syscall *call)
{
    /* clang-format off */
    static const struct {
        const char *call;
        enum effect effect;
    } effects[] = {
        {"close", CLOSES}, {"close_range", CLOSES_RANGE}, {"io_uring_enter", CLOSES_ANY},
        {"open", OPENS}, {"openat", OPENS}, {"openat2", OPENS}, {"creat", OPENS},
        {"dup", DUPLICATES}, {"dup2", DUPLICATES_ONTO}, {"dup3", DUPLICATES_ONTO},
        {"fcntl", CONTROLS_FILE}, {"fcntl64", CONTROLS_FILE}, {"ioctl", CONTROLS_DEVICE},
        {"chdir", CHANGES_DIRECTORY}, {"fchdir", CHANGES_DIRECTORY},
        {"chroot", CHANGES_ROOT}, {"pivot_root", CHANGES_ROOT}, {"setns", CHANGES_ROOT},
        {"unshare", UNSHARES}, {"execve", EXECUTES}, {"execveat", EXECUTES},
        {"rename", RENAMES}, {"renameat", RENAMES}, {"renameat2", RENAMES},
        {"unlink", REMOVES}, {"unlinkat", REMOVES}, {"rmdir", REMOVES},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        if (syscall_is(call, effects[i].call))
            return effects[i].effect;
    return NO_EFFECT;
}

static enum effect effect_of(struct syscall_id id)
{
    static _Thread_local uint8_t known[CALL_TABLES][SYSCALL_NUMBERS]; /* each plus 1 */
    uint8_t *effect = &known[id.table][MIN(id.number, SYSCALL_NUMBERS - 1U)];
    *effect = *effect ?: (uint8_t)(find_effect(syscall_find(id)) + 1);
    return *effect - 1U;
}

bool descriptors_are_changed_by(struct syscall_id id, const uint64_t *arguments, int fd)
{
    const enum effect effect = effect_of(id);
    if (effect == CHANGES_ROOT || effect == UNSHARES)
        return true;
    if (fd == AT_FDCWD)
        return effect == CHANGES_DIRECTORY;
    return effect == EXECUTES || effect == CLOSES_ANY ||
           (effect == CLOSES && (int)arguments[0] == fd) ||
           (effect == DUPLICATES_ONTO && (int)arguments[1] == fd) ||
           (effect == CLOSES_RANGE && (uint32_t)arguments[0] <= (uint32_t)fd &&
            (uint32_t)fd <= (uint32_t)arguments[1]);
}

static void close_several(struct descriptors *view, uint32_t first, uint32_t last, bool on_exec)
{
    AUTO_VEC VEC(int) fds = {0};
    map_each (slot, &view->files->by_fd)
        if (slot->key >= first && slot->key <= last &&
            (!on_exec || ((struct table_entry *)slot->value.pointer)->closes_on_exec))
            vec_push(&fds, (int)slot->key);
    vec_each (fd, &fds)
        descriptors_forget(view, *fd);
}

void descriptors_enter(struct descriptors *view, struct syscall_id id, const uint64_t *arguments)
{
    const enum effect effect = effect_of(id);
    if (effect == CLOSES_RANGE && arguments[2] & CLOSE_RANGE_UNSHARE)
        stop_sharing(view, CLONE_FILES);
    if (effect == CLOSES && (int)arguments[0] >= 0)
        descriptors_forget(view, (int)arguments[0]);
    else if (effect == CLOSES_RANGE)
        close_several(view, (uint32_t)arguments[0], (uint32_t)arguments[1], false);
    else if (effect == CLOSES_ANY)
        close_several(view, 0, UINT32_MAX, false);
}

static void set_or_forget(struct descriptors *view, int fd, struct file_name *name,
                          bool closes_on_exec)
{
    if (name)
        put(table_of(view, fd), fd, name, closes_on_exec);
    else
        descriptors_forget(view, fd);
}

static void duplicate(struct descriptors *view, const struct raw_call *call, bool closes_on_exec)
{
    const int from = (int)call->arguments[0];
    if (from != call->result)
        set_or_forget(view, (int)call->result, file_name_hold(descriptors_get(view, from)),
                      closes_on_exec);
}

/* A file without a name is not where its directory is. The flags of openat2 are not to be had. */
static void open_file(struct descriptors *view, const struct raw_call *call)
{
    const struct syscall *syscall = syscall_find(call->id);
    const int position = syscall_argument(syscall, ARGUMENT_OPEN_FLAGS);
    const uint64_t flags = position >= 0 ? call->arguments[position] : O_CLOEXEC;
    const bool has_name = (flags & O_TMPFILE) != O_TMPFILE;
    set_or_forget(view, (int)call->result, has_name ? take_name(view->pool, call->paths[0]) : NULL,
                  flags & O_CLOEXEC);
}

static void control(struct descriptors *view, const struct raw_call *call, bool is_device)
{
    const uint32_t command = (uint32_t)call->arguments[1];
    struct table_entry *descriptor = find(view, (int)call->arguments[0]);
    if (!is_device && (command == F_DUPFD || command == F_DUPFD_CLOEXEC))
        duplicate(view, call, command == F_DUPFD_CLOEXEC);
    else if (descriptor && !is_device && command == F_SETFD)
        descriptor->closes_on_exec = call->arguments[2] & FD_CLOEXEC;
    else if (descriptor && is_device && (command == FIOCLEX || command == FIONCLEX))
        descriptor->closes_on_exec = command == FIOCLEX;
}

static bool has_flag(const struct raw_call *call, char letter, uint64_t flag)
{
    const int position = syscall_argument(syscall_find(call->id), letter);
    return position >= 0 && call->arguments[position] & flag;
}

void descriptors_exit(struct descriptors *view, const struct raw_call *call)
{
    const enum effect effect = effect_of(call->id);
    if (call->result < 0)
        return;
    if (effect == CHANGES_ROOT || (call->lacks_arguments && effect != NO_EFFECT)) {
        descriptors_forget_all(view);
    } else if (effect == OPENS) {
        open_file(view, call);
    } else if (effect == DUPLICATES || effect == DUPLICATES_ONTO) {
        duplicate(view, call, has_flag(call, 'c', O_CLOEXEC));
    } else if (effect == CONTROLS_FILE || effect == CONTROLS_DEVICE) {
        control(view, call, effect == CONTROLS_DEVICE);
    } else if (effect == CHANGES_DIRECTORY) {
        set_or_forget(view, AT_FDCWD, take_name(view->pool, call->paths[0]), false);
    } else if (effect == UNSHARES) {
        stop_sharing(view, call->arguments[0] | (call->arguments[0] & CLONE_NEWNS ? CLONE_FS : 0));
    } else if (effect == EXECUTES) {
        stop_sharing(view, CLONE_FILES);
        close_several(view, 0, UINT32_MAX, true);
    } else if (effect == RENAMES) {
        move_names(view->pool, call->paths, has_flag(call, 'R', RENAME_EXCHANGE));
    } else if (effect == REMOVES && call->paths[0].text) {
        mark_deleted(view->pool, call->paths[0].text);
    } else if (syscall_find(call->id)->result == RESULT_FD) {
        descriptors_forget(view, (int)call->result);
    }
}
