#pragma once

/* Requests to block devices, from when they are queued until they are done, with their files. */

#include "libcore/instruments/syscalls/bpf/program/records.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct block_device {
    __u32 bd_dev;
};

struct bvec_iter {
    __u64 bi_sector;
    unsigned int bi_size, bi_idx;
};

struct bio_vec {
    struct page *bv_page;
    unsigned int bv_offset;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    __u32 bi_opf;
    __u8 bi_status;
    struct bvec_iter bi_iter;
    struct bio_vec *bi_io_vec;
};

struct request {
    struct bio *bio;
};

struct address_space {
    struct inode *host;
};

struct page {
    struct address_space *mapping;
};

struct folio {
    struct address_space *mapping;
    unsigned long index;
};

#pragma clang attribute pop

/* NOLINTBEGIN(bugprone-reserved-identifier): the kernel's names, whose values libbpf puts in */
enum req_flag_bits { __REQ_SYNC, __REQ_META, __REQ_FUA, __REQ_PREFLUSH, __REQ_RAHEAD };
/* NOLINTEND(bugprone-reserved-identifier) */
enum pageflags { PG_locked, PG_writeback, PG_swapbacked };

enum { OP_READ, OP_WRITE, OP_FLUSH, OP_DISCARD, OP_MASK = 0xff };
enum { MAX_BIOS = 4096 };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): one argument is a tag */
#define HAS_BIT(word, type, name) ((word) >> bpf_core_enum_value(enum type, name) & 1)

/* The kernel writes pages back in threads of its own, so we note whose they are. */
struct dirtier {
    __u64 inode;
    __u32 pid, tid;
    char process_name[WIRE_NAME_SIZE];
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, struct dirtier);
} dirtiers SEC(".maps");

/* Arguments: the folio and its mapping. */
SEC("tp_btf/writeback_dirty_folio")
int on_dirty(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct wire_task *state = traced_state(task);
    if (!state)
        return 0;
    const struct address_space *mapping = as_scalar(context[1]);
    const __u64 key = (__u64)mapping;
    const struct dirtier *known = bpf_map_lookup_elem(&dirtiers, &key);
    struct dirtier dirtier = {BPF_CORE_READ(mapping, host, i_ino), state->pid, state->tid};
    if (known && known->tid == dirtier.tid && known->inode == dirtier.inode)
        return 0;
    __builtin_memcpy(dirtier.process_name, task->group_leader->comm, WIRE_NAME_SIZE);
    bpf_map_update_elem(&dirtiers, &key, &dirtier, BPF_ANY);
    return 0;
}

/* What a request's first page is. */
struct cached_page {
    const struct address_space *mapping; /* NULL unless it is of a regular file */
    __s64 file_offset;
    bool is_paging; /* the page cache or swap is moving it, and it is not just a program's buffer */
};

/*
 * A page's first word has its flags. The second of a tail page leads to its head, or masks to it.
 */
static __always_inline struct cached_page page_of(const struct bio *bio, bool writes)
{
    enum { NOT_A_FILE = 3 };
    const void *vectors = BPF_CORE_READ(bio, bi_io_vec);
    const struct bio_vec *first =
        vectors + (__u64)BPF_CORE_READ(bio, bi_iter.bi_idx) * bpf_core_type_size(struct bio_vec);
    const __u64 page = vectors ? (__u64)BPF_CORE_READ(first, bv_page) : 0;
    __u64 words[2] = {0}, head = page;
    if (!page || bpf_probe_read_kernel(words, sizeof words, as_pointer(page)))
        return (struct cached_page){.file_offset = -1};
    if (words[1] & 1) {
        head = words[1] - 1 <= page ? words[1] - 1 : page & words[1];
        bpf_probe_read_kernel(words, sizeof words, as_pointer(head));
    }
    const struct folio *folio = as_pointer(head);
    const struct address_space *mapping = BPF_CORE_READ(folio, mapping);
    const bool is_held = writes ? HAS_BIT(words[0], pageflags, PG_writeback)
                                : HAS_BIT(words[0], pageflags, PG_locked);
    if (is_held && HAS_BIT(words[0], pageflags, PG_swapbacked))
        return (struct cached_page){.file_offset = -1, .is_paging = true};
    if (!is_held || !mapping || (__u64)mapping & NOT_A_FILE ||
        !is_regular(BPF_CORE_READ(mapping, host)))
        return (struct cached_page){.file_offset = -1};
    const __u64 index =
        BPF_CORE_READ(folio, index) + (page - head) / bpf_core_type_size(struct page);
    return (struct cached_page){.mapping = mapping,
                                .file_offset = (__s64)(index * settings.page_size) +
                                               BPF_CORE_READ(first, bv_offset),
                                .is_paging = true};
}

static __always_inline void describe_bio(struct wire_entry *entry, const struct bio *bio,
                                         const struct cached_page *page)
{
    const __u32 flags = BPF_CORE_READ(bio, bi_opf), operation = flags & OP_MASK;
    entry->table = WIRE_DISK;
    entry->number = operation == OP_READ      ? (page->is_paging ? DISK_PAGE_IN : DISK_READ)
                    : operation == OP_DISCARD ? DISK_DISCARD
                    : !BPF_CORE_READ(bio, bi_iter.bi_size) ? DISK_FLUSH
                    : page->is_paging                      ? DISK_PAGE_OUT
                                                           : DISK_WRITE;
    entry->arguments[DISK_DEVICE] = BPF_CORE_READ(bio, bi_bdev, bd_dev);
    entry->arguments[DISK_SECTOR] = BPF_CORE_READ(bio, bi_iter.bi_sector);
    entry->arguments[DISK_FILE_OFFSET] = page->file_offset;
    entry->arguments[DISK_FLAGS] = HAS_BIT(flags, req_flag_bits, __REQ_SYNC) * DISK_SYNC |
                                   HAS_BIT(flags, req_flag_bits, __REQ_META) * DISK_META |
                                   HAS_BIT(flags, req_flag_bits, __REQ_RAHEAD) * DISK_READAHEAD |
                                   HAS_BIT(flags, req_flag_bits, __REQ_FUA) * DISK_FUA |
                                   HAS_BIT(flags, req_flag_bits, __REQ_PREFLUSH) * DISK_PREFLUSH;
    entry->arguments[WIRE_DISK_BYTES] = BPF_CORE_READ(bio, bi_iter.bi_size);
}

/* The file of the thread's call says which mount is meant, and where direct I/O goes. */
static __always_inline void add_disk_file(struct draft *draft, const struct task_struct *task,
                                          struct file *file, const struct cached_page *page)
{
    struct wire_entry *entry = &draft->entry;
    const bool is_direct = (entry->number == DISK_READ || entry->number == DISK_WRITE) &&
                           !(entry->arguments[DISK_FLAGS] & DISK_META) &&
                           BPF_CORE_READ(file, f_flags) & settings.direct_flag;
    const struct address_space *mapping = page->mapping;
    if (file && (mapping ? BPF_CORE_READ(file, f_mapping) == mapping : is_direct))
        add_base(draft, &entry->paths[0], task, &file->f_path);
    else if (mapping)
        add_inode(draft, &entry->paths[0], BPF_CORE_READ(mapping, host));
}

SEC("tp_btf/block_bio_queue")
int on_queue(const __u64 *context)
{
    const struct bio *bio = as_scalar(context[0]);
    const __u64 key = (__u64)bio;
    const __u32 operation = BPF_CORE_READ(bio, bi_opf) & OP_MASK;
    struct task_struct *task = bpf_get_current_task_btf();
    const struct wire_task *state = traced_state(task);
    const struct cached_page page = state || operation == OP_WRITE
                                        ? page_of(bio, operation != OP_READ)
                                        : (struct cached_page){0};
    const struct address_space *mapping = page.mapping;
    const struct dirtier *dirtier =
        mapping && task->flags & PF_KTHREAD ? bpf_map_lookup_elem(&dirtiers, &mapping) : NULL;
    if (dirtier && (operation != OP_WRITE || dirtier->inode != BPF_CORE_READ(mapping, host, i_ino)))
        dirtier = NULL;
    struct draft *draft = state || dirtier ? draft_for(ON_QUEUE) : NULL;
    if (!draft) {
        /* An earlier request at this address, whose end was missed, must not get this one's. */
        if (bpf_map_lookup_elem(&open_calls, &key) && bpf_map_delete_elem(&open_calls, &key) == 0)
            count_lost();
        return 0;
    }

    struct wire_entry *entry = &draft->entry;
    if (dirtier) {
        *entry = (struct wire_entry){
            .header = {.kind = WIRE_ENTRY, .pid = dirtier->pid, .key = key}, .tid = dirtier->tid};
        __builtin_memcpy(entry->process_name, dirtier->process_name, WIRE_NAME_SIZE);
    } else if (state) {
        begin_entry(entry, task, state, key);
    }
    describe_bio(entry, bio, &page);
    add_disk_file(draft, task, state ? as_pointer(state->file) : NULL, &page);
    if (send_beginning(draft) && settings.stacks)
        send_stack(task, key);
    return 0;
}

struct completion {
    const struct bio *bio;
    __u64 bytes;
    __s64 result;
};

/* As blk_status_to_errno(). The numbers of the rarer statuses differ between kernels. */
static __always_inline __s64 result_of_status(__u64 status)
{
    enum { EIO = 5, ENOMEM = 12, ENOSPC = 28, EBADE = 52, ENODATA = 61 };
    enum { ENOLINK = 67, EILSEQ = 84, EOPNOTSUPP = 95, ETIMEDOUT = 110, EREMOTEIO = 121 };
    const __u8 errors[] = {0,         EOPNOTSUPP, ETIMEDOUT, ENOSPC, ENOLINK,
                           EREMOTEIO, EBADE,      ENODATA,   EILSEQ, ENOMEM};
    __s64 error = EIO;
#pragma unroll
    for (__u64 i = 0; i < sizeof errors; i++)
        error = status == i ? errors[i] : error;
    return -error;
}

static long complete_next(__u64 index __attribute__((unused)), struct completion *completion)
{
    const struct bio *bio = completion->bio;
    const __u64 size = BPF_CORE_READ(bio, bi_iter.bi_size);
    if (!bio || size > completion->bytes)
        return 1;
    send_ending((__u64)bio, completion->result);
    completion->bytes -= size;
    completion->bio = BPF_CORE_READ(bio, bi_next);
    return !completion->bio;
}

/* Arguments: the request, which is a chain of bios; its status; and how many bytes are done. */
SEC("tp_btf/block_rq_complete")
int on_request_done(const __u64 *context)
{
    const struct request *request = as_scalar(context[0]);
    struct completion completion = {BPF_CORE_READ(request, bio), (__u32)context[2],
                                    result_of_status((__u8)context[1])};
    bpf_loop(MAX_BIOS, complete_next, &completion, 0);
    return 0;
}

/* For devices that take no requests, such as those of LVM. Arguments: the queue and the bio. */
SEC("tp_btf/block_bio_complete")
int on_bio_done(const __u64 *context)
{
    const struct bio *bio = as_scalar(context[1]);
    send_ending((__u64)bio, result_of_status(BPF_CORE_READ(bio, bi_status)));
    return 0;
}
