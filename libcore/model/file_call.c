#include "libcore/model/file_call.h"

#include <fcntl.h>

#include "libcore/base/alloc.h"

static void add_open_flags(struct buffer *out, uint32_t flags)
{
    /* glibc defines this as 0 where it is implied, but 32-bit programs do pass it. */
    enum { KERNEL_O_LARGEFILE = 0100000 };
    static const char *const modes[] = {"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"};
#define FLAG(name)                                                                                 \
    {                                                                                              \
        name, "|" #name                                                                            \
    }
    /* O_TMPFILE and O_SYNC contain other flags, and so come before them. */
    static const struct {
        uint32_t bits;
        const char *name;
    } names[] = {
        FLAG(O_CREAT),
        FLAG(O_EXCL),
        FLAG(O_TRUNC),
        FLAG(O_APPEND),
        FLAG(O_TMPFILE),
        FLAG(O_DIRECTORY),
        FLAG(O_SYNC),
        FLAG(O_DSYNC),
        FLAG(O_DIRECT),
        FLAG(O_PATH),
        FLAG(O_NOFOLLOW),
        FLAG(O_NONBLOCK),
        FLAG(O_NOATIME),
        FLAG(O_NOCTTY),
        FLAG(O_ASYNC),
        FLAG(O_CLOEXEC),
        {KERNEL_O_LARGEFILE, "|O_LARGEFILE"},
    };
#undef FLAG
    buffer_add_text(out, modes[flags & O_ACCMODE]);
    flags &= ~(uint32_t)O_ACCMODE;
    for (size_t i = 0; flags && i < COUNT_OF(names); i++) {
        if ((flags & names[i].bits) == names[i].bits) {
            buffer_add_text(out, names[i].name);
            flags &= ~names[i].bits;
        }
    }
    if (flags) {
        buffer_add_text(out, "|0x");
        buffer_add_hex(out, flags, 1);
    }
}

static void begin_word(struct buffer *out)
{
    if (out->size)
        buffer_add_char(out, ' ');
}

static void add_number(struct buffer *out, const char *label, int64_t number)
{
    if (number < 0)
        return;
    begin_word(out);
    buffer_add_text(out, label);
    buffer_add_signed(out, number);
}

static void add_path(struct buffer *out, const struct call_path *path)
{
    buffer_add_text(out, path->text ?: "?");
    if (path->deleted)
        buffer_add_text(out, " (deleted)");
}

/* A directory descriptor counts when the call is about that file itself, as glibc's fstat is. */
static int64_t given_fd(const struct call *call, const struct syscall *syscall)
{
    int position = syscall_argument(syscall, ARGUMENT_FD);
    if (position < 0 && syscall->result != RESULT_FD)
        position = syscall_argument(syscall, ARGUMENT_DIRECTORY_FD);
    return position < 0 ? -1 : MAX((int32_t)call->arguments[position], -1);
}

static size_t count_files(const struct syscall *syscall)
{
    size_t count = 0;
    for (const char *letter = syscall->signature; *letter; letter++)
        count +=
            *letter == ARGUMENT_FD || *letter == ARGUMENT_PATH || *letter == ARGUMENT_LINK_TEXT;
    return count;
}

/* The texts lie one after another in one buffer, which may move until the last is written. */
static void describe(struct file_call *out, const struct call *call, const struct syscall *syscall,
                     struct buffer *texts)
{
    texts->size = 0;
    if (out->error && errno_name(out->error))
        buffer_add_text(texts, errno_name(out->error));
    else if (out->error)
        add_number(texts, "errno=", out->error);
    add_number(texts, "F=", out->fd);
    if (syscall->result == RESULT_FD && call->result != out->fd)
        add_number(texts, "new=", call->result);
    add_number(texts, "B=", out->bytes);
    add_number(texts, "O=", out->offset);

    const int flags = syscall_argument(syscall, ARGUMENT_OPEN_FLAGS);
    if (flags >= 0)
        begin_word(texts);
    const size_t flags_at = texts->size;
    if (flags >= 0)
        add_open_flags(texts, (uint32_t)call->arguments[flags]);
    buffer_add_char(texts, '\0');

    const size_t files_at = texts->size, files = count_files(syscall);
    for (size_t i = 0; i < MIN(files, COUNT_OF(call->paths)); i++) {
        buffer_add_text(texts, i ? " -> " : "");
        add_path(texts, &call->paths[i]);
    }
    out->details = buffer_text(texts);
    out->flags = flags >= 0 ? out->details + flags_at : NULL;
    out->files = out->details + files_at;
}

void file_call_decode(const struct event *event, struct file_call *out, struct buffer *texts)
{
    const struct call *call = event->call;
    const struct syscall *syscall = syscall_find(call->id);
    const int error = syscall_errno(call->result);
    /* 32-bit calls split an offset over two arguments, each in its own way. */
    const int offset = call->id.compat ? -1 : syscall_argument(syscall, ARGUMENT_OFFSET);
    *out = (struct file_call){
        .time_ns = event->time_ns,
        .elapsed_ns = call->elapsed_ns,
        .result = call->result,
        .pid = event->pid,
        .tid = event->tid,
        .waited = call->waited,
        .call = syscall_name(call->id),
        .error = error,
        .fd = given_fd(call, syscall),
        .bytes = syscall->result == RESULT_BYTES && !error ? call->result : -1,
        .offset = offset < 0 ? -1 : MAX((int64_t)call->arguments[offset], -1),
        .process_name = call->process_name,
        .paths = {call->paths[0], call->paths[1]},
    };
    if (syscall->result == RESULT_OFFSET)
        out->offset = error ? -1 : call->result;
    if (out->fd < 0 && syscall->result == RESULT_FD && !error)
        out->fd = call->result;
    describe(out, call, syscall, texts);
}

struct file_call *file_call_copy(const struct file_call *call)
{
    static const size_t texts[] = {
        offsetof(struct file_call, process_name),  offsetof(struct file_call, paths[0].text),
        offsetof(struct file_call, paths[1].text), offsetof(struct file_call, flags),
        offsetof(struct file_call, details),       offsetof(struct file_call, files),
    };
    size_t size = sizeof *call;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = *(const char *const *)((const char *)call + texts[i]);
        size += text ? strlen(text) + 1 : 0;
    }
    struct file_call *copy = alloc_bytes(size);
    *copy = *call;
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char **text = (const char **)((char *)copy + texts[i]);
        if (*text) {
            char *end = stpcpy(next, *text);
            *text = next;
            next = end + 1;
        }
    }
    return copy;
}
