#include "libcore/instruments/files/model/call_decode.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libcore/instruments/files/model/call_flags.h"
#include "libcore/linux/sockets/endpoints.h"
#include "libcore/record/descriptor_type.h"

struct decoding {
    struct call_decoder *decoder;
    const struct raw_call *raw;
    const struct syscall *syscall;
    struct file_call *out;
    bool ignores_mode;
};

static void add_flags(const struct decoding *call, char letter, uint64_t value)
{
    struct buffer *flags = &call->decoder->flags;
    const size_t size = flags->size;
    buffer_add_text(flags, size ? " " : "");
    const size_t start = flags->size;
    call_flags_add(flags, letter, (uint32_t)value);
    flags->size = flags->size > start ? flags->size : size;
}

static void add_open_flags(struct decoding *call, uint64_t flags)
{
    add_flags(call, ARGUMENT_OPEN_FLAGS, flags);
    call->ignores_mode = !(flags & O_CREAT) && (flags & O_TMPFILE) != O_TMPFILE;
}

/* A little-endian number in the detail; false if that is too short. */
static bool read_detail(const struct raw_call *raw, size_t at, size_t size, uint64_t *number)
{
    *number = 0;
    if (at + size > raw->detail_size)
        return false;
    memcpy(number, (const char *)raw->detail + at, size);
    return true;
}

static void decode_open_how(struct decoding *call)
{
    uint64_t flags, mode;
    if (!read_detail(call->raw, 0, 8, &flags) || !read_detail(call->raw, 8, 8, &mode))
        return;
    add_open_flags(call, flags);
    call->out->mode = (int64_t)(mode & ALLPERMS);
}

/* A struct flock: type, whence, start and length. The range is given only if it is absolute. */
static void decode_lock(const struct decoding *call, uint32_t command)
{
    enum { GETLK_64 = 12, SETLKW_64 = 14 };
    const bool compat = call->raw->id.table == TABLE_COMPAT;
    const bool is_classic = command >= F_GETLK && command <= F_SETLKW;
    if (!is_classic && !(compat && command >= GETLK_64 && command <= SETLKW_64) &&
        (command < F_OFD_GETLK || command > F_OFD_SETLKW))
        return;
    const size_t at = compat ? 4 : 8, size = compat && is_classic ? 4 : 8;
    uint64_t type, whence, start, length;
    if (!read_detail(call->raw, 0, 2, &type) || !read_detail(call->raw, 2, 2, &whence) ||
        !read_detail(call->raw, at, size, &start) ||
        !read_detail(call->raw, at + size, size, &length))
        return;
    add_flags(call, 'r', type);
    if (whence == SEEK_SET && !((start | length) >> (size * 8 - 1))) {
        call->out->offset = (int64_t)start;
        call->out->length = (int64_t)length;
    }
}

static void decode_address(const struct decoding *call)
{
    struct buffer *text = &call->decoder->address;
    text->size = 0;
    if (call->raw->detail_size &&
        endpoints_describe_address(text, call->raw->detail, call->raw->detail_size))
        call->out->address = buffer_text(text);
}

/* All ones asks for no change. The oldest 32-bit calls have ids of 16 bits. */
static int64_t owner_id(const struct decoding *call, uint64_t value)
{
    const char *name = call->syscall->name;
    const bool is_short = call->raw->id.table == TABLE_COMPAT && name[strlen(name) - 1] == 'n';
    const uint32_t all = is_short ? UINT16_MAX : UINT32_MAX;
    return (value & all) == all ? -1 : (int64_t)(value & all);
}

static int64_t long_argument(const struct decoding *call, size_t position)
{
    const uint64_t *argument = &call->raw->arguments[position];
    const bool is_split = call->raw->id.table == TABLE_COMPAT &&
                          call->syscall->signature[position + 1] == ARGUMENT_HIGH_HALF;
    return MAX((int64_t)(is_split ? argument[1] << 32 | argument[0] : argument[0]), -1);
}

static void decode_argument(struct decoding *call, size_t position)
{
    enum { PAGE_OFFSET_UNIT = 4096 };
    const char letter = call->syscall->signature[position];
    const uint64_t value = call->raw->arguments[position];
    struct file_call *out = call->out;
    if (letter == ARGUMENT_OFFSET)
        out->offset = long_argument(call, position);
    else if (letter == ARGUMENT_PAGE_OFFSET)
        out->offset = (int64_t)(uint32_t)value * PAGE_OFFSET_UNIT;
    else if (letter == ARGUMENT_LENGTH || letter == ARGUMENT_LONG_LENGTH)
        out->length = long_argument(call, position);
    else if (letter == ARGUMENT_MODE)
        out->mode = (int64_t)(value & (S_IFMT | ALLPERMS));
    else if (letter == ARGUMENT_UID)
        out->uid = owner_id(call, value);
    else if (letter == ARGUMENT_GID)
        out->gid = owner_id(call, value);
    else if (letter == ARGUMENT_DEVICE)
        call->decoder->device = value;
    else if (letter == ARGUMENT_SECTOR)
        out->sector = long_argument(call, position);
    else if (letter == ARGUMENT_OPEN_FLAGS)
        add_open_flags(call, value);
    else if (call_flags_has(letter))
        add_flags(call, letter, value);
    else if (letter == ARGUMENT_OPEN_HOW)
        decode_open_how(call);
    else if (letter == ARGUMENT_LOCK)
        decode_lock(call, (uint32_t)call->raw->arguments[position - 1]);
    else if (letter == ARGUMENT_ADDRESS)
        decode_address(call);
    else if (letter == ARGUMENT_IPC_KEY)
        buffer_printf(&call->decoder->flags, "key=0x%x", (uint32_t)value);
    else if (letter == ARGUMENT_LAST_FD)
        buffer_printf(&call->decoder->flags, "%u-%u", (uint32_t)call->raw->arguments[position - 1],
                      (uint32_t)value);
    else if (letter == ARGUMENT_IPC_ID)
        buffer_printf(&call->decoder->flags, "id=%d", (int)value);
}

/* A directory descriptor counts when the call is about that file itself, as glibc's fstat is. */
static int64_t given_fd(const struct raw_call *raw, const struct syscall *syscall)
{
    const struct operand *first = &syscall->operands[0];
    if (first->fd == NO_ARGUMENT || (first->path != NO_ARGUMENT && syscall->result == RESULT_FD))
        return -1;
    return MAX((int32_t)raw->arguments[first->fd], -1);
}

static bool returns_fd(const struct raw_call *raw, const struct syscall *syscall)
{
    const uint32_t command = (uint32_t)raw->arguments[1];
    return syscall->result == RESULT_FD ||
           (syscall->signature[1] == ARGUMENT_COMMAND && !raw->lacks_arguments &&
            (command == F_DUPFD || command == F_DUPFD_CLOEXEC));
}

static void decode_result(const struct raw_call *raw, const struct syscall *syscall,
                          struct file_call *out)
{
    if (syscall->result == RESULT_BYTES)
        out->bytes = raw->result;
    else if (syscall->result == RESULT_OFFSET)
        out->offset = raw->result;
    else if (returns_fd(raw, syscall) && raw->result != out->fd)
        *(out->fd < 0 ? &out->fd : &out->new_fd) = raw->result;
    if (syscall->traits & CALL_ADVANCES && raw->position >= raw->result)
        out->offset = raw->position - raw->result;
}

unsigned call_possible_classes(struct syscall_id id)
{
    const struct syscall *syscall = syscall_find(id);
    if (id.table == TABLE_DISK)
        return CLASS_DISKIO;
    if (!syscall_is_shown(syscall))
        return 0;
    if (syscall->traits & CALL_NETWORK)
        return CLASS_NETWORK;
    unsigned classes = CLASS_FILESYS | (syscall->traits & CALL_EXECUTES ? CLASS_EXEC : 0);
    for (size_t i = 0; i < syscall->operand_count; i++) {
        const struct operand *operand = &syscall->operands[i];
        classes |= operand->fd != NO_ARGUMENT ? CLASS_NETWORK : 0;
        classes |= operand->path != NO_ARGUMENT && !operand->verbatim ? CLASS_PATHNAME : 0;
    }
    return classes;
}

static unsigned classes_of(const struct raw_call *raw)
{
    unsigned classes = call_possible_classes(raw->id);
    if (!(classes & CLASS_FILESYS))
        return classes;
    size_t sockets = 0;
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        const struct call_path *path = &raw->paths[i];
        sockets += path->by_descriptor && descriptor_type_of(path->text) == DESCRIPTOR_SOCKET;
    }
    if (sockets == 0)
        classes &= ~(unsigned)CLASS_NETWORK;
    else if (sockets == syscall_find(raw->id)->operand_count)
        classes &= ~(unsigned)CLASS_FILESYS;
    return raw->paths[0].by_descriptor ? classes & ~(unsigned)CLASS_PATHNAME : classes;
}

static void decode_arguments(struct decoding *call)
{
    struct buffer *flags = &call->decoder->flags;
    flags->size = 0;
    call->out->fd = given_fd(call->raw, call->syscall);
    for (size_t position = 0; call->syscall->signature[position]; position++)
        decode_argument(call, position);
    call->out->flags = flags->size ? buffer_text(flags) : NULL;
    call->out->mode = call->ignores_mode ? -1 : call->out->mode;
}

void call_decode(struct call_decoder *decoder, const struct raw_call *raw, struct file_call *out)
{
    const struct syscall *syscall = syscall_find(raw->id);
    if (!syscall->name)
        decoder->name = syscall_name(raw->id);
    const bool has_result = !raw->blocked && !raw->lacks_result;
    *out = file_call_unknown;
    out->time_ns = raw->time_ns;
    out->pid = raw->pid ?: -1;
    out->tid = raw->tid ?: -1;
    out->name = syscall->name ?: decoder->name.text;
    out->process_name = raw->process_name;
    out->classes = classes_of(raw);
    out->blocked = raw->blocked;
    out->has_result = has_result;
    out->waited = raw->waited;
    out->result = has_result ? raw->result : 0;
    out->elapsed_ns = raw->elapsed_ns;
    out->path_count = (int64_t)MAX(syscall->operand_count, (size_t)(raw->paths[0].text != NULL));
    memcpy(out->paths, raw->paths, sizeof out->paths);

    if (!raw->lacks_arguments)
        decode_arguments(
            &(struct decoding){.decoder = decoder, .raw = raw, .syscall = syscall, .out = out});
    /* Without the descriptor that it was given, a new one would be taken for that. */
    if (raw->result >= 0 && (has_result || raw->id.table == TABLE_DISK) &&
        !(raw->lacks_arguments && syscall->result == RESULT_FD && raw->paths[0].by_descriptor))
        decode_result(raw, syscall, out);
}
