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
    struct file_system_type *s_type;
};

struct inode {
    unsigned long i_ino;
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
    __u32 status;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state; /* NOLINT(bugprone-reserved-identifier): 0 while it can run */
    int exit_state;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned long nvcsw;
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

struct pt_regs {
    unsigned long bx, cx, dx, si, di, bp, r8, r9, r10, orig_ax;
};

#pragma clang attribute pop
