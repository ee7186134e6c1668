#pragma once

/*
 * The members of kernel structures that the programs use. libbpf finds their real places in the
 * running kernel's BTF at load time, so the build needs no kernel's headers.
 */

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file_system_type {
    const char *name;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
    struct dentry *s_root;
    struct file_system_type *s_type;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
    struct super_block *i_sb;
    struct hlist_head i_dentry;
};

struct qstr {
    const unsigned char *name;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct super_block *d_sb;
    struct hlist_node d_alias;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libbpf's way to name another layout of a type */
struct dentry___named_union {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    struct address_space *f_mapping;
    unsigned int f_flags;
    long long f_pos;
};

struct in6_addr {
    __u8 in6_u[16];
};

struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sock {
    __u16 sk_type, sk_protocol;
    struct pid *sk_peer_pid;
};

struct socket {
    struct sock *sk;
};

struct socket_alloc {
    struct inode vfs_inode;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct file *vm_file;
};

typedef struct {
    void *vdso;
} mm_context_t;

struct mm_struct {
    unsigned long start_code;
    mm_context_t context;
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root, pwd;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state; /* NOLINT(bugprone-reserved-identifier): 0 while it can run */
    int exit_state;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned int flags;
    unsigned long nvcsw, nivcsw, min_flt, maj_flt;
    __u64 utime, stime;
    struct sched_entity se;
    struct mm_struct *mm;
    struct signal_struct *signal;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
};

struct linux_binprm {
    const char *filename;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the kernel's name */
struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

static __always_inline void *as_pointer(__u64 address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Through memory, which makes a plain number of a pointer: the verifier allows no sums on one. */
static __always_inline void *as_scalar(__u64 pointer)
{
    __u64 copy = 0;
    bpf_probe_read_kernel(&copy, sizeof copy, &pointer);
    return as_pointer(copy);
}

static __always_inline bool is_regular(const struct inode *inode)
{
    enum { TYPE_BITS = 0170000, REGULAR = 0100000 };
    return (BPF_CORE_READ(inode, i_mode) & TYPE_BITS) == REGULAR;
}

/*
 * A number, or 0 if it is above a constant limit. The verifier has to see this very comparison on
 * this very register, and the compiler would otherwise fold it into another or make it on a copy.
 */
#define BOUNDED(number, limit)                                                                     \
    ({                                                                                             \
        __u64 bounded = (number);                                                                  \
        asm volatile("if %0 <= %1 goto +1\n%0 = 0" : "+r"(bounded) : "i"(limit));                  \
        bounded;                                                                                   \
    })
