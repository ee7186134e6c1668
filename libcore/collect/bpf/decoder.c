#include "libcore/collect/bpf/decoder.h"

#include <errno.h>
#include <stdlib.h>

#include "libcore/base/alloc.h"
#include "libcore/base/path.h"

static void free_entry(void *entry)
{
    if (entry)
        buffer_free(entry);
    free(entry);
}

void bpf_decoder_free(struct bpf_decoder *decoder)
{
    map_free_with(&decoder->entries, free_entry);
    free_entry(decoder->spare);
    for (size_t i = 0; i < WIRE_OPERANDS; i++)
        buffer_free(&decoder->paths[i]);
}

void bpf_decoder_note_lost(struct bpf_decoder *decoder, uint64_t lost_calls)
{
    if (lost_calls <= decoder->lost_calls)
        return;
    const uint64_t count = lost_calls - decoder->lost_calls;
    decoder->lost_calls = lost_calls;
    event_send(decoder->sink, (struct event){.kind = EVENT_LOST, .count = count});
}

/* The names that /proc/PID/fd gives to files that are in no directory. */
static void add_unattached(struct buffer *out, const struct wire_path *path, const char *base)
{
    static const struct {
        const char *system, *label;
    } numbered[] = {
        {"pipefs", "pipe"}, {"sockfs", "socket"}, {"nsfs", "namespace"}, {"pidfs", "pidfd"}};
    const size_t name_size = strnlen(base, path->base_size) + 1;
    if (name_size >= path->base_size)
        return;
    const char *system = base + name_size;
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        if (strcmp(system, numbered[i].system) == 0) {
            buffer_add_text(out, numbered[i].label);
            buffer_add_text(out, ":[");
            buffer_add_unsigned(out, path->inode, 1);
            buffer_add_char(out, ']');
            return;
        }
    }
    buffer_add_text(out, strcmp(system, "anon_inodefs") == 0 ? "anon_inode:" : "");
    buffer_add_text(out, base);
}

static void add_base(struct buffer *out, const struct wire_path *path, const char *base)
{
    if (path->flags & WIRE_PATH_UNATTACHED) {
        add_unattached(out, path, base);
        return;
    }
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

/* Tidying "file/" or "file/.." would hide why the call failed. */
static void add_name(struct buffer *out, const char *name, int64_t result)
{
    if (result != -ENOTDIR || !*name) {
        path_append(out, name);
        return;
    }
    buffer_add_text(out, out->size > 1 ? "/" : "");
    buffer_add_text(out, name);
}

/* `name` is NULL if the call gave none, or it could not be read. */
static struct call_path join(struct buffer *out, const struct wire_path *path, const char *name,
                             const char *base, int64_t result)
{
    const bool has_base = path->flags & WIRE_PATH_HAS_BASE;
    if (!name && (!has_base || path->flags & WIRE_PATH_UNREAD))
        return (struct call_path){0};
    /* An empty name means the descriptor itself, unless the call did not take it so. */
    if (name && (!has_base || *name == '/' || (!*name && result == -ENOENT))) {
        if (*name != '/')
            return (struct call_path){.text = name};
        out->size = 0;
        add_name(out, name, result);
        return (struct call_path){.text = buffer_text(out)};
    }
    out->size = 0;
    add_base(out, path, base);
    if (name)
        add_name(out, name, result);
    return (struct call_path){
        .text = buffer_text(out),
        .cut = path->flags & WIRE_PATH_CUT,
        .deleted = path->flags & WIRE_PATH_DELETED && (!name || !*name),
    };
}

static void send_call(struct bpf_decoder *decoder, const struct wire_entry *entry,
                      const struct wire_exit *exit)
{
    char process_name[WIRE_NAME_SIZE + 1] = "";
    memcpy(process_name, entry->process_name, WIRE_NAME_SIZE);
    struct call call = {
        .process_name = process_name,
        .id = {entry->number, entry->compat},
        .result = exit->result,
        .elapsed_ns = (int64_t)exit->elapsed_ns,
        .waited = exit->waited,
    };
    memcpy(call.arguments, entry->arguments, sizeof call.arguments);

    const char *text = (const char *)(entry + 1), *late_text = (const char *)(exit + 1);
    for (size_t i = 0; i < WIRE_OPERANDS; i++) {
        const struct wire_path *path = &entry->paths[i];
        const char *name = path->name_size ? text : exit->name_sizes[i] ? late_text : NULL;
        call.paths[i] = join(&decoder->paths[i], path, name, text + path->name_size, exit->result);
        text += path->name_size + path->base_size;
        late_text += exit->name_sizes[i];
    }
    event_send(decoder->sink, (struct event){
                                  .kind = EVENT_CALL,
                                  .time_ns = (int64_t)exit->entered_ns + decoder->epoch_offset_ns,
                                  .pid = (pid_t)entry->pid,
                                  .tid = (pid_t)entry->tid,
                                  .call = &call,
                              });
}

/* An entry whose exit was lost is still there, and is overwritten. */
static void keep_entry(struct bpf_decoder *decoder, const struct wire_entry *entry, size_t size)
{
    union map_value *slot = map_put(&decoder->entries, entry->tid);
    if (!slot->pointer) {
        slot->pointer = decoder->spare ?: alloc_zeroed(1, sizeof(struct buffer));
        decoder->spare = NULL;
    }
    struct buffer *kept = slot->pointer;
    kept->size = 0;
    buffer_add(kept, entry, size);
}

/* An exec has one operand, so its name can be put before the rest of the entry's text. */
static void add_program(struct buffer *kept, const struct wire_exit *record)
{
    const size_t size = record->name_sizes[0];
    buffer_reserve(kept, size);
    struct wire_entry *entry = (void *)kept->data;
    char *text = (char *)(entry + 1);
    memmove(text + size, text, kept->size - sizeof *entry);
    memcpy(text, record + 1, size);
    kept->size += size;
    entry->paths[0].name_size = (__u16)size;
}

void bpf_decoder_take(struct bpf_decoder *decoder, const void *record, size_t size)
{
    const struct wire_exit *exit = record;
    if (exit->kind == WIRE_ENTRY) {
        keep_entry(decoder, record, size);
        return;
    }
    bpf_decoder_note_lost(decoder, exit->lost_calls);
    struct buffer *kept = map_get(&decoder->entries, exit->tid);
    if (kept && exit->kind == WIRE_PROGRAM)
        add_program(kept, exit);
    if (!kept || exit->kind == WIRE_PROGRAM)
        return;
    send_call(decoder, (const void *)kept->data, exit);
    map_remove(&decoder->entries, exit->tid);
    free_entry(decoder->spare);
    decoder->spare = kept;
}
