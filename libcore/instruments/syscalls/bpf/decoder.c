#include "libcore/instruments/syscalls/bpf/decoder.h"

#include <stdio.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/copy_plan/collector.h"
#include "libcore/linux/sockets/endpoints.h"

struct open_call {
    struct buffer entry, stack;
    struct registers registers; /* without an ABI if none came */
    uint64_t stack_address;
    struct copy_collector heap_copies;
    bool is_suspect;
};

static void free_open_call(struct open_call *call)
{
    if (call) {
        buffer_free(&call->entry);
        buffer_free(&call->stack);
        copy_collector_free(&call->heap_copies);
    }
    free(call);
}

void bpf_decoder_note_lost(struct bpf_decoder *decoder, uint64_t lost_calls)
{
    if (lost_calls <= decoder->lost_calls)
        return;
    decoder->sink.lost(decoder->sink.context, lost_calls - decoder->lost_calls);
    decoder->lost_calls = lost_calls;
}

static void add_numbered(struct buffer *out, const char *label, uint64_t inode)
{
    buffer_add_text(out, label);
    buffer_add_text(out, ":[");
    buffer_add_unsigned(out, inode, 1);
    buffer_add_char(out, ']');
}

/* The names that /proc/PID/fd gives to files that are in no directory. */
static void add_unattached(struct buffer *out, const struct wire_path *path, const char *base)
{
    static const struct {
        const char *system, *label;
    } numbered[] = {{"pipefs", "pipe"}, {"nsfs", "namespace"}, {"pidfs", "pidfd"}};
    const size_t name_size = strnlen(base, path->base_size) + 1;
    if (name_size >= path->base_size)
        return;
    const char *system = base + name_size;
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        if (strcmp(system, numbered[i].system) == 0) {
            add_numbered(out, numbered[i].label, path->inode);
            return;
        }
    }
    buffer_add_text(out, strcmp(system, "anon_inodefs") == 0 ? "anon_inode:" : "");
    buffer_add_text(out, base);
}

static void add_components(struct buffer *out, const struct wire_path *path, const char *base)
{
    if (path->flags & WIRE_PATH_CUT)
        buffer_add_text(out, "...");
    for (size_t end = path->base_size; end > 0;) {
        const char *before = memrchr(base, '\0', end - 1);
        const size_t start = before ? (size_t)(before - base) + 1 : 0;
        buffer_add_char(out, '/');
        buffer_add(out, base + start, end - 1 - start);
        end = start;
    }
    if (out->size == 0)
        buffer_add_char(out, '/');
}

static struct call_path decode_base(struct bpf_decoder *decoder, const struct wire_entry *entry,
                                    size_t operand, const char *base)
{
    const struct wire_path *path = &entry->paths[operand];
    struct buffer *out = &decoder->texts[operand].base;
    struct buffer *endpoints = &decoder->texts[operand].endpoints;
    struct call_path result = {.cut = path->flags & WIRE_PATH_CUT,
                               .deleted = path->flags & WIRE_PATH_DELETED};
    if (!(path->flags & WIRE_PATH_HAS_BASE))
        return result;
    out->size = endpoints->size = 0;
    if (path->flags & WIRE_PATH_SOCKET) {
        struct socket_ends ends;
        memcpy(&ends, base, sizeof ends);
        endpoints_describe(endpoints, &ends);
        result.endpoints = buffer_text(endpoints);
        add_numbered(out, "socket", path->inode);
    } else if (path->flags & WIRE_PATH_UNATTACHED) {
        add_unattached(out, path, base);
    } else {
        add_components(out, path, base);
    }
    if (path->flags & WIRE_PATH_UNMOUNTED && !result.cut)
        result.cut = !mount_cache_add_prefix(&decoder->mounts, (pid_t)entry->header.pid,
                                             device_from_kernel(path->inode), out);
    result.text = buffer_text(out);
    return result;
}

static void decode_paths(struct bpf_decoder *decoder, const struct wire_entry *entry,
                         const struct wire_exit *exit, struct raw_call *call)
{
    const struct syscall *syscall = syscall_find(call->id);
    const char *text = (const char *)(entry + 1) + entry->detail_size;
    const char *late_text = (const char *)(exit + 1);
    for (size_t i = 0; i < WIRE_OPERANDS; i++) {
        const struct wire_path *path = &entry->paths[i];
        struct given_name name = {.text = path->name_size       ? text
                                          : exit->name_sizes[i] ? late_text
                                                                : NULL};
        name.unread = !name.text && path->flags & WIRE_PATH_UNREAD;
        if (syscall->operands[i].verbatim)
            call->paths[i].text = name.text;
        else if (i < syscall->operand_count || path->flags)
            call->paths[i] = call_path_join(&decoder->texts[i].path,
                                            decode_base(decoder, entry, i, text + path->name_size),
                                            name, exit->result);
        text += path->name_size + path->base_size;
        late_text += exit->name_sizes[i];
    }
}

static void decode(struct bpf_decoder *decoder, const struct wire_entry *entry,
                   const struct wire_exit *exit, struct raw_call *call)
{
    const bool is_done_disk = entry->table == WIRE_DISK && exit->result == 0;
    memcpy(decoder->process_name, entry->process_name, WIRE_NAME_SIZE);
    /* Member by member: clearing the whole first would be a tenth of our work. */
    call->pid = (pid_t)entry->header.pid;
    call->tid = (pid_t)entry->tid;
    call->process_name = decoder->process_name;
    call->id = (struct syscall_id){entry->number, entry->table};
    call->lacks_arguments = call->blocked = call->is_thread_there = false;
    call->lacks_result = exit->result == WIRE_NO_RESULT;
    call->waited = exit->waited;
    call->result = call->lacks_result ? -1
                   : is_done_disk     ? (int64_t)entry->arguments[WIRE_DISK_BYTES]
                                      : exit->result;
    call->time_ns = (int64_t)exit->entered_ns;
    call->elapsed_ns = (int64_t)exit->elapsed_ns;
    call->wait_ns = 0;
    call->position = exit->position;
    call->paths[0] = call->paths[1] = (struct call_path){0};
    call->detail = entry + 1;
    call->detail_size = entry->detail_size;
    call->registers = NULL;
    memcpy(call->arguments, entry->arguments, sizeof call->arguments);
    decode_paths(decoder, entry, exit, call);
}

static void decode_kept(struct bpf_decoder *decoder, struct open_call *kept,
                        const struct wire_exit *exit, struct raw_call *call)
{
    decode(decoder, (const void *)kept->entry.data, exit, call);
    call->registers = kept->registers.abi ? &kept->registers : NULL;
    call->stack = (struct memory_copy){
        .address = kept->stack_address, .bytes = kept->stack.data, .size = kept->stack.size};
    call->heap_copies = copy_collector_list(&kept->heap_copies);
}

bool bpf_decoder_describe(struct bpf_decoder *decoder, pid_t tid, const struct wire_call *held,
                          struct raw_call *call)
{
    static const struct wire_exit no_exit = {.position = -1};
    struct open_call *kept = map_get(&decoder->open_calls, (uint64_t)tid);
    if (held)
        decode(decoder, &held->entry, &no_exit, call);
    else if (kept)
        decode_kept(decoder, kept, &no_exit, call);
    return held || kept;
}

static void take_whole_call(struct bpf_decoder *decoder, const struct wire_call *whole)
{
    struct raw_call call;
    bpf_decoder_note_lost(decoder, whole->exit.lost_calls);
    decode(decoder, &whole->entry, &whole->exit, &call);
    decoder->sink.call(decoder->sink.context, &call);
}

/* An entry whose exit was lost is still there, and is overwritten. */
static void keep_entry(struct bpf_decoder *decoder, const struct wire_entry *entry, size_t size)
{
    union map_value *slot = map_put(&decoder->open_calls, entry->header.key);
    if (!slot->pointer) {
        slot->pointer = decoder->spare ?: alloc_zeroed(1, sizeof(struct open_call));
        decoder->spare = NULL;
    }
    struct open_call *kept = slot->pointer;
    kept->entry.size = kept->stack.size = 0;
    kept->registers.abi = NULL;
    copy_collector_clear(&kept->heap_copies);
    kept->is_suspect = false;
    buffer_add(&kept->entry, entry, size);
}

/* For a name that starts from a descriptor, the kernel makes up one below /dev/fd. */
static const char *without_descriptor(const char *name, uint64_t first_argument)
{
    char prefix[32];
    snprintf(prefix, sizeof prefix, "/dev/fd/%d", (int)first_argument);
    const char *rest = text_after(name, prefix);
    return !rest || (*rest && *rest != '/') ? name : rest + (*rest == '/');
}

/* An exec has one operand and no detail, so its name can be put before the entry's text. */
static void add_program(struct buffer *kept, const struct wire_exit *record)
{
    buffer_reserve(kept, record->name_sizes[0]);
    struct wire_entry *entry = (void *)kept->data;
    const char *name = without_descriptor((const char *)(record + 1), entry->arguments[0]);
    const size_t size = record->name_sizes[0] - (size_t)(name - (const char *)(record + 1));
    char *text = (char *)(entry + 1);
    memmove(text + size, text, kept->size - sizeof *entry);
    memcpy(text, name, size);
    kept->size += size;
    entry->paths[0].name_size = (__u16)size;
}

static void end_call(struct bpf_decoder *decoder, struct open_call *kept,
                     const struct wire_exit *exit)
{
    struct raw_call call;
    bpf_decoder_note_lost(decoder, exit->lost_calls);
    decode_kept(decoder, kept, exit, &call);
    decoder->sink.call(decoder->sink.context, &call);
    map_remove(&decoder->open_calls, exit->header.key);
    free_open_call(decoder->spare);
    decoder->spare = kept;
}

static void continue_call(struct bpf_decoder *decoder, struct open_call *kept,
                          const struct wire_header *header)
{
    const struct wire_state *state = (const void *)header;
    const struct wire_stack *piece = (const void *)header;
    if (header->kind == WIRE_EXIT) {
        end_call(decoder, kept, (const void *)header);
    } else if (header->kind == WIRE_PROGRAM) {
        add_program(&kept->entry, (const void *)header);
    } else if (header->kind == WIRE_STATE) {
        kept->registers =
            arch_registers_from_perf((const uint64_t *)state->registers, state->compat);
    } else if (header->kind == WIRE_COPIES) {
        copy_collector_add(&kept->heap_copies, (const void *)header);
    } else {
        kept->stack_address = piece->address - kept->stack.size;
        buffer_add(&kept->stack, piece->bytes, sizeof piece->bytes);
    }
}

static struct region decode_mapping(struct bpf_decoder *decoder, const struct wire_entry *entry)
{
    const struct call_path path = decode_base(decoder, entry, 0, (const char *)(entry + 1));
    return (struct region){
        .start = entry->arguments[WIRE_START],
        .end = entry->arguments[WIRE_END],
        .file_offset = entry->arguments[WIRE_PAGE_OFFSET] * (uint64_t)getpagesize(),
        .device = device_from_kernel(entry->arguments[WIRE_DEVICE]),
        .inode = entry->arguments[WIRE_INODE],
        .path = entry->number ? "[vdso]" : path.text,
        .deleted = path.deleted,
        .protection = PROTECT_EXECUTE,
    };
}

static void change_code(struct bpf_decoder *decoder, const struct wire_header *header)
{
    struct code_change change = {
        .kind = CODE_MAPPED, .pid = (pid_t)header->pid, .parent = (pid_t)header->key};
    if (header->kind == WIRE_MAPPING)
        change.region = decode_mapping(decoder, (const void *)header);
    else
        change.kind = header->kind == WIRE_FORKED     ? CODE_FORKED
                      : header->kind == WIRE_REPLACED ? CODE_REPLACED
                                                      : CODE_GONE;
    decoder->sink.code(decoder->sink.context, &change);
}

void bpf_decoder_take(void *context, const void *record, size_t size)
{
    struct bpf_decoder *decoder = context;
    const struct wire_header *header = record;
    struct open_call *kept;
    if (header->kind == WIRE_CALL)
        take_whole_call(decoder, record);
    else if (header->kind == WIRE_ENTRY)
        keep_entry(decoder, record, size);
    else if (header->kind == WIRE_MAPPING || header->kind == WIRE_FORKED ||
             header->kind == WIRE_REPLACED || header->kind == WIRE_GONE)
        change_code(decoder, header);
    else if ((kept = map_get(&decoder->open_calls, header->key)))
        continue_call(decoder, kept, header);
}

void bpf_decoder_sweep(struct bpf_decoder *decoder, const struct map *busy)
{
    AUTO_VEC VEC(uint64_t) stale = {0};
    map_each (slot, &decoder->open_calls) {
        struct open_call *kept = slot->value.pointer;
        const bool is_idle = slot->key <= INT32_MAX && !map_find(busy, slot->key);
        if (is_idle && kept->is_suspect) {
            vec_push(&stale, slot->key);
            free_open_call(kept);
        } else {
            kept->is_suspect = is_idle;
        }
    }
    vec_each (key, &stale)
        map_remove(&decoder->open_calls, *key);
}
