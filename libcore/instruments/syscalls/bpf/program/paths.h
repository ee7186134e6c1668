#pragma once

/*
 * A call's paths, taken in the kernel as the call begins. Nothing has to be remembered of earlier
 * calls, so it is of no matter how a descriptor was come by, or whether events were lost.
 */

#include "libcore/instruments/syscalls/bpf/program/sockets.h"

enum {
    AT_FDCWD = -100,
    MAX_BASE_SIZE = WIRE_PATH_MAX + WIRE_COMPONENT_MAX,
    SOCKFS_MAGIC = 0x534f434b,
    MAX_TEXT_SIZE = WIRE_DETAIL_MAX + WIRE_OPERANDS * (WIRE_PATH_MAX + MAX_BASE_SIZE),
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

/* What a step needs of a dentry. Each read costs a call, and these lie side by side. */
struct links {
    void *hashed;
    struct dentry *parent;
    __u64 hash_and_length;
    const char *name;
};

struct walk {
    struct draft *draft;
    struct dentry *dentry, *mount_root, *root_dentry;
    struct vfsmount *mount, *root_mount;
    struct links links; /* those of the first dentry, until the first step */
    __u64 limit;
    bool complete;
};

static __always_inline void read_links(struct links *links, const struct dentry *dentry)
{
    const __u64 start = bpf_core_field_offset(dentry->d_hash.pprev);
    if (bpf_core_field_offset(dentry->d_parent) - start ==
            __builtin_offsetof(struct links, parent) &&
        bpf_core_field_offset(dentry->d_name.name) - start ==
            __builtin_offsetof(struct links, name))
        bpf_probe_read_kernel(links, sizeof *links, (const void *)dentry + start);
    else
        *links = (struct links){.hashed = BPF_CORE_READ(dentry, d_hash.pprev),
                                .parent = BPF_CORE_READ(dentry, d_parent),
                                .name = (const char *)BPF_CORE_READ(dentry, d_name.name)};
}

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
static long walk_step(__u32 step, struct walk *walk)
{
    struct dentry *dentry = walk->dentry;
    if (dentry == walk->root_dentry && walk->mount == walk->root_mount) {
        walk->complete = true;
        return 1;
    }
    if (dentry == walk->mount_root) {
        struct mount *mount = mount_of(walk->mount), *parent = BPF_CORE_READ(mount, mnt_parent);
        walk->complete = parent == mount;
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = (void *)parent + bpf_core_field_offset(struct mount, mnt);
        walk->mount_root = BPF_CORE_READ(parent, mnt.mnt_root);
        return parent == mount;
    }
    if (step)
        read_links(&walk->links, dentry);
    walk->dentry = walk->links.parent;
    return walk->dentry == dentry || walk->draft->text_size > walk->limit ||
           !add_kernel_text(walk->draft, walk->links.name);
}

static __always_inline void add_walk(struct wire_path *path, struct walk *walk)
{
    if (walk->dentry != walk->mount_root && !walk->links.hashed)
        path->flags |= WIRE_PATH_DELETED;
    bpf_loop(MAX_WALK_STEPS, walk_step, walk, 0);
    if (!walk->complete)
        path->flags |= WIRE_PATH_CUT;
}

static __always_inline void add_unattached(struct draft *draft, struct wire_path *path,
                                           const struct dentry *dentry)
{
    const struct inode *inode = BPF_CORE_READ(dentry, d_inode);
    const struct super_block *system = BPF_CORE_READ(dentry, d_sb);
    path->inode = BPF_CORE_READ(inode, i_ino);
    if (BPF_CORE_READ(system, s_magic) != SOCKFS_MAGIC) {
        path->flags |= WIRE_PATH_UNATTACHED;
        add_kernel_text(draft, BPF_CORE_READ(dentry, d_name.name));
        add_kernel_text(draft, BPF_CORE_READ(system, s_type, name));
        return;
    }
    char *end = text_end(draft->entry_text, draft->text_size, MAX_TEXT_SIZE);
    if (end) {
        path->flags |= WIRE_PATH_SOCKET;
        read_socket_ends((struct socket_ends *)end, inode);
        draft->text_size += sizeof(struct socket_ends);
    }
}

/* As struct path, which is two pointers in every kernel. */
struct mount_and_dentry {
    struct vfsmount *mount;
    struct dentry *dentry;
};

static __noinline void add_base(struct draft *draft, struct wire_path *path,
                                const struct task_struct *task, const struct path *where)
{
    struct mount_and_dentry start = {0};
    if (bpf_probe_read_kernel(&start, sizeof start, where) || !start.dentry)
        return;
    const __u64 size = draft->text_size;
    struct vfsmount *mount = start.mount;
    struct dentry *dentry = start.dentry;
    struct walk walk = {
        .draft = draft,
        .dentry = dentry,
        .mount = mount,
        .mount_root = BPF_CORE_READ(mount, mnt_root),
        .root_dentry = task->fs->root.dentry,
        .root_mount = task->fs->root.mnt,
        .limit = size + WIRE_PATH_MAX,
    };
    path->flags |= WIRE_PATH_HAS_BASE;
    read_links(&walk.links, dentry);
    if (dentry != walk.mount_root && walk.links.parent == dentry)
        add_unattached(draft, path, dentry);
    else
        add_walk(path, &walk);
    path->base_size = draft->text_size - size;
}

/* By any one of its names. Which mount it was reached through is not known. */
static __always_inline void add_inode(struct draft *draft, struct wire_path *path,
                                      const struct inode *inode)
{
    void *alias = BPF_CORE_READ(inode, i_dentry.first);
    if (!alias)
        return;
    const __u64 size = draft->text_size;
    struct walk walk = {.draft = draft,
                        .root_dentry = BPF_CORE_READ(inode, i_sb, s_root),
                        .limit = size + WIRE_PATH_MAX};
    if (bpf_core_field_exists(struct dentry___named_union, d_u))
        walk.dentry = alias - bpf_core_field_offset(struct dentry___named_union, d_u);
    else
        walk.dentry = alias - bpf_core_field_offset(struct dentry, d_alias);
    path->flags |= WIRE_PATH_HAS_BASE | WIRE_PATH_UNMOUNTED;
    path->inode = BPF_CORE_READ(inode, i_sb, s_dev);
    read_links(&walk.links, walk.dentry);
    add_walk(path, &walk);
    path->base_size = draft->text_size - size;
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
    const long size = bpf_probe_read_user_str(out, WIRE_PATH_MAX, as_pointer(address));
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
    path->name_size = size;
    draft->text_size += size;
    return *end != '/';
}

static __always_inline __u64 argument_at(const struct draft *draft, __u64 position)
{
    barrier_var(position);
    return position < WIRE_ARGUMENTS ? draft->entry.arguments[position] : 0;
}

/* `file`, unless NULL, stands for its descriptor. Returns the file, if that is all it names. */
static __always_inline struct file *add_operand(struct draft *draft, struct wire_path *path,
                                                const struct task_struct *task,
                                                struct wire_operand operand, struct file *file)
{
    const bool has_path = operand.path != WIRE_NO_ARGUMENT, has_fd = operand.fd != WIRE_NO_ARGUMENT;
    if (!has_path && !has_fd)
        return NULL;
    if (has_path && (!add_name(draft, path, argument_at(draft, operand.path)) || operand.verbatim))
        return NULL;

    const int fd = has_fd ? (int)argument_at(draft, operand.fd) : AT_FDCWD;
    if (has_path && fd == AT_FDCWD) {
        add_base(draft, path, task, &task->fs->pwd);
        return NULL;
    }
    file = file ?: file_of(task, fd);
    if (file)
        add_base(draft, path, task, &file->f_path);
    return has_path ? NULL : file;
}
