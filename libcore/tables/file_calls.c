#include "libcore/tables/file_calls.h"

#include <inttypes.h>

#include "libcore/base/text.h"

#define ROW_TYPE struct file_call
GETTER(get_time, value_if(row->time_ns, value_integer(row->time_ns)))
GETTER(get_pid, value_if(row->pid, value_integer(row->pid)))
GETTER(get_tid, value_if(row->tid, value_integer(row->tid)))
GETTER(get_call, value_text(row->call.text))
GETTER(get_details, value_text(row->details))
GETTER(get_files, value_text(row->files))
GETTER(get_path, value_text(row->paths[0].text))
GETTER(get_second_path, value_text(row->paths[1].text))
GETTER(get_deleted, value_flag(row->paths[0].deleted))
GETTER(get_path_cut, value_flag(row->paths[0].cut || row->paths[1].cut))
GETTER(get_fd, value_if(row->fd >= 0, value_integer(row->fd)))
GETTER(get_bytes, value_if(row->bytes >= 0, value_integer(row->bytes)))
GETTER(get_offset, value_if(row->offset >= 0, value_integer(row->offset)))
GETTER(get_flags, value_text(row->flags))
GETTER(get_result, value_integer(row->result))
GETTER(get_errno, value_text(row->error ? errno_name(row->error) ?: "EUNKNOWN" : NULL))
GETTER(get_elapsed, value_if(row->elapsed_ns >= 0, value_integer(row->elapsed_ns)))
GETTER(get_waited, value_if(row->elapsed_ns >= 0, value_flag(row->waited)))
GETTER(get_wait_mark, value_text(row->waited ? "W" : ""))
GETTER(get_name, value_text(row->process_name))

static const struct column columns[] = {
    {"time", "TIME", "when the call began", get_time, UNIT_TIME, .width = 15, .dispense = 4},
    {"pid", "PID", "process id", get_pid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "thread id", get_tid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"call", "CALL", "the kernel's name for the call", get_call, UNIT_TEXT, .width = 10},
    {"details", "DETAILS", "error, F=descriptor, B=bytes, O=offset, flags", get_details, UNIT_TEXT,
     .width = 15, .dispense = 1, .flags = COLUMN_DISPLAY | COLUMN_ROOMY},
    {"files", "PATH", "the absolute path, and after -> the second", get_files, UNIT_TEXT,
     .width = 26, .flags = COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_CUT_START},
    {"path", "PATH", "the absolute path", get_path, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"second_path", "SECOND", "the other path of a rename, link or copy", get_second_path,
     UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"deleted", "DELETED", "the file has been unlinked", get_deleted, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"path_cut", "CUT", "a path was too long to be had whole", get_path_cut, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"fd", "FD", "the descriptor used or opened", get_fd, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"bytes", "BYTES", "bytes moved", get_bytes, UNIT_BYTES, .flags = COLUMN_OPTIONAL},
    {"offset", "OFFSET", "position in the file", get_offset, UNIT_COUNT, .flags = COLUMN_OPTIONAL},
    {"flags", "FLAGS", "an open's flags", get_flags, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"result", "RESULT", "what the kernel returned", get_result, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"errno", "ERROR", "why the call failed", get_errno, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"elapsed_ns", "ELAPSED", "seconds spent in the call", get_elapsed, UNIT_SECONDS, .width = 8,
     .dispense = 2},
    {"waited", "WAITED", "the thread gave up the CPU", get_waited, UNIT_TEXT,
     .flags = COLUMN_OPTIONAL},
    {"wait_mark", "W", "W if the thread gave up the CPU", get_wait_mark, UNIT_TEXT, .dispense = 3,
     .flags = COLUMN_DISPLAY},
    {"name", "PROCESS", "the process's name", get_name, UNIT_TEXT, .width = 10, .dispense = 3,
     .flags = COLUMN_ROOMY},
};

const struct schema file_call_schema = SCHEMA(columns);

struct file_call file_call_gap(uint64_t lost, int64_t time_ns, struct buffer *text)
{
    text->size = 0;
    buffer_printf(text, "%" PRIu64 " call%s", lost, plural(lost));
    return (struct file_call){
        .time_ns = time_ns,
        .elapsed_ns = -1,
        .call = {"[lost]"},
        .details = buffer_text(text),
        .files = "",
    };
}
