#include "libcore/linux/bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/linux/kernel_clock.h"

bool bpf_programs_are_allowed(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    const uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    if (!(held >> CAP_SYS_ADMIN & 1) && !(held >> CAP_BPF & 1 && held >> CAP_PERFMON & 1))
        return fail(error, ERROR_DENIED,
                    "BPF needs root, or CAP_BPF and CAP_PERFMON; run with sudo");
    if (!kernel_clock_is_ours(error))
        return false;
    return access("/sys/kernel/btf/vmlinux", R_OK) == 0 ||
           fail(error, ERROR_FAILED,
                "BPF needs /sys/kernel/btf/vmlinux; mount /sys, or use a kernel built with BTF");
}

/* libbpf takes a probe that fails for want of one to mean that the kernel lacks the feature. */
static size_t count_descriptors(const struct bpf_object *object)
{
    enum { FOR_PROBES = 8 };
    size_t count = FOR_PROBES;
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
        count++;
    for (struct bpf_program *next = NULL; (next = bpf_object__next_program(object, next));)
        count++;
    return count;
}

bool skeleton_open(struct skeleton *skeleton, const void *bytes, size_t size)
{
    const struct bpf_object_open_opts options = {.sz = sizeof options, .object_name = "auscult"};
    if (!getenv("AUSCULT_BPF_LOG"))
        libbpf_set_print(NULL);
    skeleton->object = bpf_object__open_mem(bytes, size, &options);
    return skeleton->object && shortage_has_descriptors(count_descriptors(skeleton->object));
}

struct bpf_program *skeleton_program(const struct skeleton *skeleton, const char *name)
{
    return bpf_object__find_program_by_name(skeleton->object, name);
}

bool skeleton_load(const struct skeleton *skeleton, const struct map_setup *maps)
{
    for (const struct map_setup *setup = maps; setup->name; setup++) {
        struct bpf_map *map = bpf_object__find_map_by_name(skeleton->object, setup->name);
        if ((setup->max_entries && bpf_map__set_max_entries(map, setup->max_entries)) ||
            (setup->key_size && bpf_map__set_key_size(map, setup->key_size)) ||
            (setup->value && bpf_map__set_initial_value(map, setup->value, setup->value_size)))
            return false;
    }
    return bpf_object__load(skeleton->object) == 0;
}

int skeleton_map(const struct skeleton *skeleton, const char *name)
{
    return bpf_object__find_map_fd_by_name(skeleton->object, name);
}

bool skeleton_attach(struct skeleton *skeleton, const char *name)
{
    const struct bpf_program *program = skeleton_program(skeleton, name);
    if (bpf_program__expected_attach_type(program) == BPF_TRACE_ITER)
        return (skeleton->iterator = bpf_program__attach(program));
    return !bpf_program__autoload(program) ||
           *vec_push(&skeleton->hooks, bpf_program__attach(program));
}

void skeleton_iterate(const struct skeleton *skeleton, struct buffer *output)
{
    enum { STEP = 1 << 16 };
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(skeleton->iterator));
    output->size = 0;
    /* The iterator gives EAGAIN after a long stretch of tasks without output. */
    for (ssize_t size; (size = read(fd, buffer_reserve(output, STEP), STEP)) > 0 ||
                       (size < 0 && errno == EAGAIN);)
        output->size += (size_t)MAX(size, 0);
}

void skeleton_detach(struct skeleton *skeleton)
{
    while (skeleton->hooks.count)
        bpf_link__destroy(skeleton->hooks.items[--skeleton->hooks.count]);
}

void skeleton_close(struct skeleton *skeleton)
{
    skeleton_detach(skeleton);
    vec_free(&skeleton->hooks);
    bpf_link__destroy(skeleton->iterator);
    bpf_object__close(skeleton->object);
}

bool bpf_fail_load(struct error *error)
{
    if (errno == EPERM)
        return fail(
            error, ERROR_DENIED,
            "BPF is denied here, by a container or kernel lockdown; run on the host, as root");
    return fail(error, ERROR_FAILED,
                "the kernel refused the BPF program (%s); it needs Linux 5.17 or later, and "
                "AUSCULT_BPF_LOG=1 shows the details",
                strerror(errno));
}
