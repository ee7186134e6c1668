#pragma once

/*
 * A call's paths, taken in the kernel as the call begins. Nothing has to be remembered of earlier
 * calls, so it is of no matter how a descriptor was come by, or whether events were lost.
 */

#include "libcore/collect/bpf/kernel.h"
#include "libcore/collect/bpf/wire.h"

enum {
    AT_FDCWD = -100,
    MAX_BASE_SIZE = WIRE_PATH_MAX + WIRE_COMPONENT_MAX,
    MAX_TEXT_SIZE = WIRE_OPERANDS * (WIRE_PATH_MAX + MAX_BASE_SIZE),
    /* A step for each component of one letter, and as many mounts again. */
    MAX_WALK_STEPS = WIRE_PATH_MAX,
};

/* A record under construction. Its length is kept here so that the verifier does not track it. */
struct draft {
    __u64 text_size;
    union {
        struct {
            struct wire_entry entry;
            char entry_text[MAX_TEXT_SIZE + WIRE_PATH_MAX];
        };
        struct {
            struct wire_exit exit;
            char exit_text[WIRE_OPERANDS * WIRE_PATH_MAX];
        };
    };
};

struct walk {
    struct draft *draft;
    struct dentry *dentry, *mount_root, *root_dentry;
    struct mount *mount, *root_mount;
    __u64 limit;
    bool complete;
};

static __always_inline struct mount *mount_of(struct vfsmount *inner)
{
    return (void *)inner - bpf_core_field_offset(struct mount, mnt);
}

/*
 * Where the next text goes, or NULL. The barriers keep the check and the sum together: older
 * verifiers lose track of a bound when the compiler spills the number in between.
 */
static __always_inline char *text_end(char *text, __u64 size, __u64 limit)
{
    barrier_var(size);
    if (size > limit)
        return NULL;
    text += size;
    barrier_var(text);
    return text;
}

static __always_inline bool add_kernel_text(struct draft *draft, const void *text)
{
    char *end = text_end(draft->entry_text, draft->text_size, MAX_TEXT_SIZE);
    const long size = end ? bpf_probe_read_kernel_str(end, WIRE_COMPONENT_MAX, text) : 0;
    if (size <= 0)
        return false;
    draft->text_size += size;
    return true;
}

/* One step towards the root, as d_path() takes it. Returns 1 to end the loop. */
static long walk_step(__u32 step __attribute__((unused)), struct walk *walk)
{
    struct dentry *dentry = walk->dentry;
    struct mount *mount = walk->mount;
    if (dentry == walk->root_dentry && mount == walk->root_mount) {
        walk->complete = true;
        return 1;
    }
    if (dentry == walk->mount_root) {
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
        walk->complete = parent == mount;
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = parent;
        walk->mount_root = BPF_CORE_READ(parent, mnt.mnt_root);
        return parent == mount;
    }
    walk->dentry = BPF_CORE_READ(dentry, d_parent);
    return walk->dentry == dentry || walk->draft->text_size > walk->limit ||
           !add_kernel_text(walk->draft, BPF_CORE_READ(dentry, d_name.name));
}

static __always_inline void add_base(struct draft *draft, struct wire_path *path,
                                     const struct task_struct *task, struct vfsmount *mount,
                                     struct dentry *dentry)
{
    const __u64 start = draft->text_size;
    struct walk walk = {
        .draft = draft,
        .dentry = dentry,
        .mount = mount_of(mount),
        .mount_root = BPF_CORE_READ(mount, mnt_root),
        .root_dentry = task->fs->root.dentry,
        .limit = start + WIRE_PATH_MAX,
    };
    /* Through memory, to make a plain number of it: the verifier allows no sums on a pointer. */
    struct vfsmount *root_mount = BPF_CORE_READ(task->fs, root.mnt);
    walk.root_mount = mount_of(root_mount);

    const bool is_mount_root = dentry == walk.mount_root;
    path->flags |= WIRE_PATH_HAS_BASE;
    if (!is_mount_root && BPF_CORE_READ(dentry, d_parent) == dentry) {
        path->flags |= WIRE_PATH_UNATTACHED;
        path->inode = BPF_CORE_READ(dentry, d_inode, i_ino);
        add_kernel_text(draft, BPF_CORE_READ(dentry, d_name.name));
        add_kernel_text(draft, BPF_CORE_READ(dentry, d_sb, s_type, name));
    } else {
        if (!is_mount_root && !BPF_CORE_READ(dentry, d_hash.pprev))
            path->flags |= WIRE_PATH_DELETED;
        bpf_loop(MAX_WALK_STEPS, walk_step, &walk, 0);
        if (!walk.complete)
            path->flags |= WIRE_PATH_CUT;
    }
    path->base_size = draft->text_size - start;
}

static __always_inline struct file *file_of(const struct task_struct *task, int fd)
{
    const struct fdtable *table = task->files->fdt;
    struct file *file = NULL;
    if (fd >= 0 && (unsigned)fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    return file;
}

/* The size of a path with its NUL, or 0 if it cannot be read. */
static __always_inline long copy_user_path(char *out, __u64 address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a register's contents */
    const long size = bpf_probe_read_user_str(out, WIRE_PATH_MAX, (void *)address);
    /* Older kernels leave out the NUL when they count an empty string. */
    return size < 0 ? 0 : size ?: 1;
}

/* Adds the path that the program passed, and says whether it still needs a starting directory. */
static __always_inline bool add_name(struct draft *draft, struct wire_path *path, __u64 address)
{
    char *end = text_end(draft->entry_text, draft->text_size, MAX_TEXT_SIZE);
    if (!address || !end)
        return true;
    const long size = copy_user_path(end, address);
    if (size == 0) {
        path->flags |= WIRE_PATH_UNREAD;
        return true;
    }
    path->flags |= WIRE_PATH_HAS_NAME;
    path->name_size = size;
    draft->text_size += size;
    return *end != '/';
}

static __always_inline __u64 argument_at(const struct draft *draft, __u64 position)
{
    barrier_var(position);
    return position < WIRE_ARGUMENTS ? draft->entry.arguments[position] : 0;
}

static __always_inline void add_operand(struct draft *draft, struct wire_path *path,
                                        const struct task_struct *task, struct wire_operand operand)
{
    *path = (struct wire_path){0};
    const bool has_path = operand.path != WIRE_NO_ARGUMENT, has_fd = operand.fd != WIRE_NO_ARGUMENT;
    if (!has_path && !has_fd)
        return;
    if (has_path && (!add_name(draft, path, argument_at(draft, operand.path)) || operand.verbatim))
        return;

    const int fd = has_fd ? (int)argument_at(draft, operand.fd) : AT_FDCWD;
    struct {
        struct vfsmount *mount;
        struct dentry *dentry;
    } start = {0};
    if (has_path && fd == AT_FDCWD) {
        bpf_probe_read_kernel(&start, sizeof start, &task->fs->pwd);
    } else {
        struct file *file = file_of(task, fd);
        if (file)
            bpf_probe_read_kernel(&start, sizeof start, &file->f_path);
    }
    if (start.dentry)
        add_base(draft, path, task, start.mount, start.dentry);
}
