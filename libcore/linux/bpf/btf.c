#include "libcore/linux/bpf/btf.h"

#include <fcntl.h>
#include <linux/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libcore/linux/proc/procfs.h"

#define PATH "/sys/kernel/btf/vmlinux"

enum { MAX_NESTING = 4, KIND_ENUM64 = 19, LOOK_AHEAD = 2048 };

/* They are the kernel's own, and so trusted. */
struct types {
    const char *bytes, *names;
    VEC(uint32_t) starts; /* by id, from 1 */
    size_t found;
};

static size_t size_of(const struct btf_type *type)
{
    /* What follows it: once, and for each of its parts. */
    static const uint8_t tails[32][2] = {
        [BTF_KIND_INT] = {4},       [BTF_KIND_ARRAY] = {12},      [BTF_KIND_STRUCT] = {0, 12},
        [BTF_KIND_UNION] = {0, 12}, [BTF_KIND_ENUM] = {0, 8},     [BTF_KIND_FUNC_PROTO] = {0, 8},
        [BTF_KIND_VAR] = {4},       [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_DECL_TAG] = {4},
        [KIND_ENUM64] = {0, 12}};
    const uint8_t *tail = tails[BTF_INFO_KIND(type->info)];
    return sizeof *type + tail[0] + tail[1] * (size_t)BTF_INFO_VLEN(type->info);
}

/* A member without a name has members that count as its owner's. */
static void find_member(struct types *types, const struct btf_lookup *lookup,
                        const struct btf_type *type, uint32_t base, unsigned depth)
{
    const unsigned kind = BTF_INFO_KIND(type->info);
    const struct btf_member *members = (const void *)(type + 1);
    for (size_t i = 0;
         (kind == BTF_KIND_STRUCT || kind == BTF_KIND_UNION) && i < BTF_INFO_VLEN(type->info);
         i++) {
        const uint32_t offset = base + BTF_MEMBER_BIT_OFFSET(members[i].offset) / 8;
        if (!members[i].name_off && depth < MAX_NESTING &&
            members[i].type - 1 < types->starts.count) {
            find_member(types, lookup,
                        (const void *)(types->bytes + types->starts.items[members[i].type - 1]),
                        offset, depth + 1);
        } else if (*lookup->offset == UINT32_MAX &&
                   strcmp(types->names + members[i].name_off, lookup->member) == 0) {
            *lookup->offset = offset;
            types->found++;
        }
    }
}

static bool find_offsets(const struct btf_header *header, const struct btf_lookup *lookups,
                         size_t count)
{
    const char *start = (const char *)header + header->hdr_len;
    struct types types = {.bytes = start + header->type_off, .names = start + header->str_off};
    AUTO_VEC VEC(const struct btf_type *) structures = {0};
    for (uint32_t at = 0; header->magic == BTF_MAGIC && at < header->type_len;) {
        const struct btf_type *type = (const void *)(types.bytes + at);
        __builtin_prefetch(types.bytes + at + LOOK_AHEAD);
        vec_push(&types.starts, at);
        if (BTF_INFO_KIND(type->info) == BTF_KIND_STRUCT)
            vec_push(&structures, type);
        at += (uint32_t)size_of(type);
    }
    for (size_t i = 0; i < count; i++)
        *lookups[i].offset = UINT32_MAX;
    vec_each (type, &structures) {
        const char *name = types.names + (*type)->name_off;
        for (size_t i = 0; i < count; i++)
            if (*name == *lookups[i].structure && strcmp(name, lookups[i].structure) == 0)
                find_member(&types, &lookups[i], *type, 0, 0);
    }
    vec_free(&types.starts);
    return types.found == count;
}

/* It can be mapped since Linux 6.16. */
bool btf_find_offsets(const struct btf_lookup *lookups, size_t count)
{
    AUTO_CLOSE int fd = open(PATH, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer copy = {0};
    struct stat status = {0};
    fstat(fd, &status);
    void *mapped = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapped == MAP_FAILED)
        return proc_read_all(PATH, &copy) && copy.size >= sizeof(struct btf_header) &&
               find_offsets((const void *)copy.data, lookups, count);
    const bool succeeded = find_offsets(mapped, lookups, count);
    munmap(mapped, (size_t)status.st_size);
    return succeeded;
}
