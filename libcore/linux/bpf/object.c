#include "libcore/linux/bpf/object.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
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

struct bpf_object *bpf_object_of(const void *bytes, size_t size)
{
    const struct bpf_object_open_opts options = {.sz = sizeof options, .object_name = "auscult"};
    if (!getenv("AUSCULT_BPF_LOG"))
        libbpf_set_print(NULL);
    struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);
    if (!object || shortage_has_descriptors(count_descriptors(object)))
        return object;
    bpf_object__close(object);
    errno = EMFILE;
    return NULL;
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
