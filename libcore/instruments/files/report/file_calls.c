#include "libcore/instruments/files/report/file_calls.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/linux/syscall.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/record/descriptor_type.h"
#include "libcore/report/json.h"

static const char *error_name(const struct file_call *call)
{
    return file_call_errno(call) ? errno_name(file_call_errno(call)) ?: "EUNKNOWN" : NULL;
}

#define ROW_TYPE struct file_row
GETTER(get_time, value_if(row->call->time_ns, value_integer(row->call->time_ns)))
GETTER(get_pid, value_known(row->call->pid))
GETTER(get_tid, value_known(row->call->tid))
GETTER(get_call, value_text(row->call->name))
GETTER(get_details, value_text(row->details))
GETTER(get_files, value_text(row->files))
GETTER(get_path, value_text(row->call->paths[0].text))
GETTER(get_second_path, value_text(row->call->paths[1].text))
GETTER(get_deleted, value_flag(row->call->paths[0].deleted))
GETTER(get_path_cut, value_flag(row->call->paths[0].cut || row->call->paths[1].cut))
GETTER(get_endpoints, value_text(row->call->paths[0].endpoints ?: row->call->paths[1].endpoints))
GETTER(get_address, value_text(row->call->address))
GETTER(get_device, value_text(row->call->device))
GETTER(get_sector, value_known(row->call->sector))
GETTER(get_fd, value_known(row->call->fd))
GETTER(get_bytes, value_known(row->call->bytes))
GETTER(get_offset, value_known(row->call->offset))
GETTER(get_length, value_known(row->call->length))
GETTER(get_flags, value_text(row->call->flags))
GETTER(get_mode, value_known(row->call->mode))
GETTER(get_uid, value_known(row->call->uid))
GETTER(get_gid, value_known(row->call->gid))
GETTER(get_result, value_if(row->call->has_result, value_integer(row->call->result)))
GETTER(get_errno, value_text(error_name(row->call)))
GETTER(get_blocked, value_flag(row->call->blocked))
GETTER(get_blocked_time, value_known(row->call->blocked_ns))
GETTER(get_elapsed, value_known(row->call->elapsed_ns))
GETTER(get_waited,
       value_if(row->call->elapsed_ns >= 0 || row->call->blocked, value_flag(row->call->waited)))
GETTER(get_wait_mark, value_text(row->call->waited ? "W" : ""))
GETTER(get_name, value_text(row->call->process_name))
#undef ROW_TYPE

#define IN_JSON .flags = COLUMN_OPTIONAL

static const struct column columns[] = {
    {"time", "TIME", "when the call began", get_time, UNIT_TIME, .width = 15, .drop = 4},
    {"pid", "PID", "process id", get_pid, UNIT_ID, IN_JSON},
    {"tid", "TID", "thread id", get_tid, UNIT_ID, IN_JSON},
    {"call", "CALL", "the kernel's name for the call", get_call, UNIT_TEXT, .width = 12},
    {"details", "DETAILS", "error, F=descriptor, B=bytes, O=offset, L=length, D=disk, flags",
     get_details, UNIT_TEXT, .width = 15, .drop = 1, .flags = COLUMN_DISPLAY | COLUMN_ROOMY},
    {"files", "PATH", "the absolute path, and after -> the second", get_files, UNIT_TEXT,
     .width = 26, .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_CUT_START},
    {"path", "PATH", "the absolute path", get_path, UNIT_TEXT, IN_JSON},
    {"second_path", "SECOND", "the other path of a rename, link or copy", get_second_path,
     UNIT_TEXT, IN_JSON},
    {"deleted", "DELETED", "the file has been unlinked", get_deleted, UNIT_TEXT, IN_JSON},
    {"path_cut", "CUT", "a path could not be had whole", get_path_cut, UNIT_TEXT, IN_JSON},
    {"endpoints", "ENDS", "those of a socket or pipe", get_endpoints, UNIT_TEXT, IN_JSON},
    {"address", "ADDRESS", "where it connects, binds or sends to", get_address, UNIT_TEXT, IN_JSON},
    {"device", "DEVICE", "the disk", get_device, UNIT_TEXT, IN_JSON},
    {"sector", "SECTOR", "where on the disk", get_sector, UNIT_COUNT, IN_JSON},
    {"fd", "FD", "the descriptor used or opened", get_fd, UNIT_ID, IN_JSON},
    {"bytes", "BYTES", "bytes moved", get_bytes, UNIT_BYTES, IN_JSON},
    {"offset", "OFFSET", "position in the file", get_offset, UNIT_COUNT, IN_JSON},
    {"length", "LENGTH", "of what is mapped, locked or sized", get_length, UNIT_BYTES, IN_JSON},
    {"flags", "FLAGS", "its flags and commands", get_flags, UNIT_TEXT, IN_JSON},
    {"mode", "MODE", "the permissions that it sets", get_mode, UNIT_ID, IN_JSON},
    {"uid", "UID", "the owner that it sets", get_uid, UNIT_ID, IN_JSON},
    {"gid", "GID", "the group that it sets", get_gid, UNIT_ID, IN_JSON},
    {"result", "RESULT", "what the kernel returned", get_result, UNIT_ID, IN_JSON},
    {"errno", "ERROR", "why the call failed", get_errno, UNIT_TEXT, IN_JSON},
    {"blocked", "BLOCKED", "it has not returned yet", get_blocked, UNIT_TEXT, IN_JSON},
    {"blocked_ns", "FOR", "how long it has at least been blocked", get_blocked_time, UNIT_DURATION,
     IN_JSON},
    {"elapsed_ns", "ELAPSED", "seconds spent in the call", get_elapsed, UNIT_SECONDS, .width = 8,
     .drop = 2},
    {"waited", "WAITED", "the thread gave up the CPU", get_waited, UNIT_TEXT, IN_JSON},
    {"wait_mark", "W", "W if the thread gave up the CPU", get_wait_mark, UNIT_TEXT, .drop = 3,
     .flags = COLUMN_DISPLAY},
    {"name", "PROCESS", "the process's name", get_name, UNIT_TEXT, .width = 10, .drop = 3,
     .flags = COLUMN_ROOMY},
};

const struct schema file_call_schema = SCHEMA(columns);

static inline void add_word(struct buffer *out, const char *label, const char *text)
{
    if (!text)
        return;
    if (out->size)
        buffer_add_char(out, ' ');
    buffer_add_text(out, label);
    buffer_add_text(out, text);
}

static inline void add_number(struct buffer *out, const char *label, int64_t number)
{
    if (number < 0)
        return;
    add_word(out, label, "");
    buffer_add_signed(out, number);
}

static void add_details(struct buffer *out, const struct file_call *call)
{
    const int error = file_call_errno(call);
    if (call->blocked)
        buffer_add_text(out, "BLOCKED");
    if (call->blocked && call->elapsed_ns < 0)
        add_word(out, ">", shown(value_integer(call->blocked_ns), UNIT_DURATION).text);
    if (error && errno_name(error))
        add_word(out, "", errno_name(error));
    else if (error)
        add_number(out, "errno=", error);
    add_word(out, "D=", call->device);
    add_number(out, "F=", call->fd);
    add_number(out, "new=", call->new_fd);
    add_number(out, "B=", call->bytes);
    /* In a narrow column, what is done to a lock matters more than its range. */
    const bool is_command = call->flags && *call->flags == 'F' && call->flags[1] == '_';
    add_word(out, "", is_command ? call->flags : NULL);
    add_number(out, "O=", call->offset);
    add_number(out, "L=", call->length);
    add_word(out, "", is_command ? NULL : call->flags);
    if (call->mode >= 0) {
        add_word(out, "mode=", "");
        buffer_printf(out, "%04" PRIo64, (uint64_t)call->mode);
    }
    add_number(out, "uid=", call->uid);
    add_number(out, "gid=", call->gid);
}

/* A socket's ends say all that its number would. */
static void add_files(struct buffer *out, const struct file_call *call)
{
    for (int64_t i = 0; i < MIN(call->path_count, SYSCALL_OPERANDS); i++) {
        const struct call_path *path = &call->paths[i];
        const bool is_socket =
            path->endpoints && descriptor_type_of(path->text) == DESCRIPTOR_SOCKET;
        if (i)
            buffer_add_text(out, text_after(call->name, "sendfile") ? " <- " : " -> ");
        if (!is_socket)
            buffer_add_text(out, path->text ?: "?");
        if (path->deleted)
            buffer_add_text(out, " (deleted)");
        if (path->endpoints) {
            buffer_add_text(out, is_socket ? "" : " ");
            buffer_add_text(out, path->endpoints);
        }
    }
    if (call->address)
        buffer_printf(out, strstr(call->name, "bind") ? " %s" : " -> %s", call->address);
}

/* A newline in a name would make two frames of it. */
static void add_frame(struct buffer *out, const struct named_frame *frame)
{
    const size_t start = out->size;
    buffer_add_text(out, frame->function ?: "???");
    if (frame->module)
        buffer_printf(out, " (in %s)", frame->module);
    if (!frame->function && frame->offset >= 0)
        buffer_printf(out, " + 0x%" PRIx64, (uint64_t)frame->offset);
    if (frame->file)
        buffer_printf(out, " %s", frame->file);
    if (frame->file && frame->line >= 0)
        buffer_printf(out, ":%" PRId64, frame->line);
    buffer_add_text(out, frame->guessed ? " [guessed]" : "");
    for (size_t i = start; i < out->size; i++)
        out->data[i] = (char)(out->data[i] == '\n' ? '?' : out->data[i]);
    buffer_add_char(out, '\n');
}

static bool is_shown(const struct file_row *row, size_t frame)
{
    return row->shows_interpreter || !row->call->frames[frame].is_interpreter;
}

/* The texts lie one after another in one buffer, which may move until the last is written. */
void file_row_describe(struct file_row *row, struct buffer *texts)
{
    texts->size = 0;
    add_details(texts, row->call);
    buffer_add_char(texts, '\0');
    const size_t files_at = texts->size;
    add_files(texts, row->call);
    buffer_add_char(texts, '\0');
    const size_t stack_at = texts->size;
    for (size_t i = 0; i < row->call->depth; i++)
        if (is_shown(row, i))
            add_frame(texts, &row->call->frames[i]);
    row->details = buffer_text(texts);
    row->files = row->details + files_at;
    row->stack = row->details + stack_at;
}

struct file_row file_row_gap(uint64_t lost, int64_t time_ns, struct file_call *call,
                             struct buffer *texts)
{
    *call = file_call_unknown;
    call->time_ns = time_ns;
    call->name = "[lost]";
    buffer_format(texts, "%" PRIu64 " call%s", lost, plural(lost));
    return (struct file_row){.call = call, .details = buffer_text(texts), .files = "", .stack = ""};
}

struct file_row *file_row_copy(const struct file_row *row)
{
    struct whole {
        struct file_row row;
        struct file_call call;
    } kept = {*row, *row->call};
    const char **texts[] = {&kept.call.name, &kept.call.process_name, &kept.row.details,
                            &kept.row.files, &kept.row.stack};
    size_t size = sizeof kept;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += *texts[i] ? strlen(*texts[i]) + 1 : 0;
    struct whole *copy = alloc_bytes(size);
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i]) {
            char *end = stpcpy(next, *texts[i]);
            *texts[i] = next;
            next = end + 1;
        }
    }
    kept.call.flags = kept.call.address = kept.call.device = NULL;
    kept.call.depth = 0;
    memset(kept.call.paths, 0, sizeof kept.call.paths);
    kept.row.call = &copy->call;
    *copy = kept;
    return &copy->row;
}

void file_row_write_stack(struct buffer *out, const struct file_row *row, const char *before,
                          size_t width)
{
    AUTO_FREE char *frames = alloc_text(row->stack);
    for (char *rest = frames, *frame; (frame = strsep(&rest, "\n")) && rest;) {
        buffer_add_text(out, before);
        text_fit(out, frame, width, CUT_END);
    }
}

static void write_frames(struct buffer *out, const struct file_row *row)
{
    json_open(out, "stack", '[');
    for (size_t i = 0; i < row->call->depth; i++) {
        if (!is_shown(row, i))
            continue;
        json_open(out, NULL, '{');
        named_frame_write_members(out, &row->call->frames[i]);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void file_row_write_json(struct buffer *out, const struct column_list *list,
                         const struct file_row *row, bool with_stack)
{
    json_open(out, NULL, '{');
    json_members(out, list, row);
    if (row->call->depth)
        write_frames(out, row);
    else if (with_stack)
        json_value(out, "stack", value_absent());
    json_end_line(out);
}
