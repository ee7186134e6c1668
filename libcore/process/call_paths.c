#include "libcore/process/call_paths.h"

#include <fcntl.h>
#include <limits.h>

#include "libcore/base/path.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"

enum { SMALLEST_PAGE = 4096, USUAL_NAME_SIZE = 256, LOWEST_ADDRESS = 0x10000 };

static struct proc_path link_path(pid_t tid, int fd)
{
    return fd == AT_FDCWD ? proc_path(tid, 0, "cwd") : proc_fd_path(tid, "fd", fd);
}

struct call_path call_paths_of_descriptor(pid_t tid, int fd, struct buffer *out)
{
    char link[PATH_MAX];
    return (fd >= 0 || fd == AT_FDCWD) && proc_read_link(link_path(tid, fd).text, link, sizeof link)
               ? call_paths_of_link(tid, fd, link, out)
               : (struct call_path){0};
}

struct call_path call_paths_of_link(pid_t tid, int fd, char *link, struct buffer *out)
{
    char root[PATH_MAX];
    bool deleted = maps_strip_if_deleted(tid, link_path(tid, fd).text, link);
    const char *text = link, *rest;
    if (deleted && text_after(link, "/memfd:")) {
        text++;
        deleted = false;
    } else if (*link == '/' && proc_read_link(proc_path(tid, 0, "root").text, root, sizeof root) &&
               root[1] && (rest = path_below(link, root))) {
        text = *rest ? rest : "/";
    }
    out->size = 0;
    buffer_add_text(out, text);
    return (struct call_path){.text = buffer_text(out), .deleted = deleted};
}

void call_paths_free(struct call_paths *paths)
{
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++) {
        buffer_free(&paths->operands[i].base_text);
        buffer_free(&paths->operands[i].name_text);
        buffer_free(&paths->operands[i].joined);
    }
}

/* No page beyond the name's end is read: it may be of a file on a dead mount. */
static struct given_name read_name(struct buffer *out, pid_t tid, uint64_t address,
                                   struct memory_source memory)
{
    if (!address)
        return (struct given_name){0};
    for (out->size = 0; out->size < PATH_MAX;) {
        const uint64_t next = address + out->size;
        const size_t wanted = MIN(SMALLEST_PAGE - next % SMALLEST_PAGE,
                                  out->size ? PATH_MAX - out->size : USUAL_NAME_SIZE);
        char *piece = buffer_reserve(out, wanted);
        if (memory.read(memory.context, tid, next, piece, wanted) != wanted)
            return (struct given_name){.unread = true};
        out->size += wanted;
        if (memchr(piece, '\0', wanted))
            return (struct given_name){.text = out->data};
    }
    return (struct given_name){.text = buffer_text(out), .cut = true};
}

void call_paths_read(struct call_paths *paths, pid_t tid, struct syscall_id id,
                     const uint64_t *arguments, struct memory_source memory)
{
    const struct syscall *syscall = syscall_find(id);
    for (size_t i = 0; i < syscall->operand_count; i++) {
        const struct operand *operand = &syscall->operands[i];
        __typeof__(paths->operands[0]) *out = &paths->operands[i];
        out->name = operand->path == NO_ARGUMENT
                        ? (struct given_name){0}
                        : read_name(&out->name_text, tid, arguments[operand->path], memory);
        const int fd = operand_fd(operand, arguments);
        const bool needs_base = !operand->verbatim && !(out->name.text && *out->name.text == '/');
        out->base =
            needs_base ? call_paths_of_descriptor(tid, fd, &out->base_text) : (struct call_path){0};
    }

    const struct call_detail *detail = &syscall->detail;
    size_t size = detail->size && arguments[detail->address] >= LOWEST_ADDRESS ? detail->size : 0;
    if (size && detail->size_argument != NO_ARGUMENT)
        size = MIN(size, (size_t)(uint32_t)arguments[detail->size_argument]);
    paths->detail_size =
        size ? memory.read(memory.context, tid, arguments[detail->address], paths->detail, size)
             : 0;
}

void call_paths_apply(struct call_paths *paths, struct raw_call *call)
{
    const struct syscall *syscall = syscall_find(call->id);
    for (size_t i = 0; i < syscall->operand_count; i++) {
        __typeof__(paths->operands[0]) *operand = &paths->operands[i];
        call->paths[i] =
            syscall->operands[i].verbatim
                ? (struct call_path){.text = operand->name.text, .cut = operand->name.cut}
                : call_path_join(&operand->joined, operand->base, operand->name, call->result);
    }
    call->detail = paths->detail;
    call->detail_size = paths->detail_size;
}
