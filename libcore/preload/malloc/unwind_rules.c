/* Caches unwind rules. It makes bare system calls, since another library's stat may allocate. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

struct rule *rule_buckets[1 << RULE_BITS];
uint32_t unloadings;

static struct alloc_log_module *modules;
static struct alloc_log_page *module_page, *rule_page;

static void find_path(const char *name, char *path)
{
    long length = 0;
    if (!*name)
        length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
    else if (*name != '/' && (length = syscall(SYS_getcwd, path, PATH_MAX - 1)) > 0)
        path[length - 1] = '/';
    length = MAX(length, 0);
    const size_t more = strnlen(name, (size_t)(PATH_MAX - 1 - length));
    memcpy(path + length, name, more);
    path[(size_t)length + more] = '\0';
}

static void find_code(struct alloc_log_module *module, const struct link_map *map)
{
    const ElfW(Ehdr) *header = pointer_to(module->load_address);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return;
    const ElfW(Phdr) *segments = pointer_to(module->load_address + header->e_phoff);
    for (size_t i = header->e_phnum; i-- > 0;) {
        if (segments[i].p_type != PT_LOAD || !(segments[i].p_flags & PF_X))
            continue;
        module->code_start = map->l_addr + segments[i].p_vaddr;
        module->code_end = module->code_start + segments[i].p_memsz;
        module->code_file_offset = segments[i].p_offset;
    }
}

/* A program with gaps between its segments is found as several objects. */
static uintptr_t load_address_of(const struct dl_find_object *object)
{
    if (*object->dlfo_link_map->l_name)
        return (uintptr_t)object->dlfo_map_start;
    return getauxval(AT_PHDR) & ~(uintptr_t)(getpagesize() - 1);
}

/* A file that is loaded again keeps its number, so that its stacks are the same ones too. */
static struct alloc_log_module *add_module(const struct dl_find_object *object)
{
    static uint32_t count;
    struct alloc_log_module *new =
        store_reserve(&module_page, ALLOC_LOG_MODULES, sizeof *new + PATH_MAX);
    struct stat status = {0};
    if (!new)
        return NULL;
    find_path(object->dlfo_link_map->l_name, new->path);
    syscall(SYS_newfstatat, AT_FDCWD, new->path, &status, 0);

    struct alloc_log_module *module = modules;
    while (module && (module->link_map || module->inode != status.st_ino ||
                      strcmp(module->path, new->path) != 0))
        module = module->next;
    module = module ?: new;
    module->load_address = load_address_of(object);
    module->link_map = object->dlfo_link_map;
    find_code(module, object->dlfo_link_map);
    if (module == new) {
        const size_t size = round_up(sizeof *new + strlen(new->path) + 1, sizeof(uint64_t));
        new->heading = (struct alloc_log_heading){(uint32_t)size, count++};
        new->device = status.st_dev;
        new->inode = status.st_ino;
        new->next = modules;
        modules = new;
        store_commit(module_page, size);
    }
    return module;
}

static struct alloc_log_module *find_module(const void *link_map)
{
    struct alloc_log_module *module = modules;
    while (module && module->link_map != link_map)
        module = module->next;
    return module;
}

/* Other threads may be going through the bucket meanwhile. */
static const struct rule *insert(uintptr_t address, const struct rule *contents)
{
    struct rule **bucket = &rule_buckets[hash_bits(address, RULE_BITS)], *rule = *bucket;
    while (rule && rule->address)
        rule = rule->next;
    if (!rule && (rule = store_reserve(&rule_page, ALLOC_LOG_PRIVATE, sizeof *rule))) {
        store_commit(rule_page, sizeof *rule);
        rule->next = *bucket;
        PUBLISH(*bucket, rule);
    }
    if (rule) {
        rule->frame = contents->frame;
        rule->step = contents->step;
        rule->is_known = contents->is_known;
        PUBLISH(rule->address, address);
    }
    return rule;
}

COLD const struct rule *rules_add(uintptr_t address)
{
    struct dl_find_object object;
    if (_dl_find_object(pointer_to(address), &object) != 0)
        return NULL;
    const int saved_errno = errno;
    struct rule contents = {0};
    const struct rule *rule = NULL;
    contents.is_known = eh_frame_find_rule(object.dlfo_eh_frame, address, &contents.step);
    lock(&rules_lock);
    const struct alloc_log_module *module =
        find_module(object.dlfo_link_map) ?: add_module(&object);
    if (module) {
        contents.frame = (uint64_t)module->heading.number << ALLOC_LOG_MODULE_SHIFT |
                         (address - module->load_address);
        rule = insert(address, &contents);
    }
    unlock(&rules_lock);
    errno = saved_errno;
    return rule;
}

COLD void rules_note_loader_free(const void *memory)
{
    lock(&rules_lock);
    struct alloc_log_module *module = find_module(memory);
    for (size_t i = 0; module && i < COUNT_OF(rule_buckets); i++)
        for (struct rule *rule = rule_buckets[i]; rule; rule = rule->next)
            if (rule->frame >> ALLOC_LOG_MODULE_SHIFT == module->heading.number)
                PUBLISH(rule->address, 0);
    if (module) {
        module->link_map = NULL;
        PUBLISH(unloadings, unloadings + 1);
    }
    unlock(&rules_lock);
}
