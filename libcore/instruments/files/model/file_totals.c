#include "libcore/instruments/files/model/file_totals.h"

#include <errno.h>

#include "libcore/base/vec.h"
#include "libcore/record/descriptor_type.h"

void file_totals_free(struct file_totals *totals)
{
    for (size_t i = 0; i < FILE_GROUPINGS; i++)
        map_free_with(&totals->groups[i].rows, free);
    *totals = (struct file_totals){0};
}

struct file_total *file_total_copy(const struct file_total *total)
{
    const size_t size = total->name ? strlen(total->name) + 1 : 0;
    struct file_total *copy = alloc_bytes(sizeof *copy + size);
    *copy = *total;
    copy->name = total->name ? memcpy(copy + 1, total->name, size) : NULL;
    return copy;
}

static void merge(struct file_total *sum, const struct file_total *more)
{
    sum->calls += more->calls;
    sum->errors += more->errors;
    sum->timed += more->timed;
    sum->read_bytes += more->read_bytes;
    sum->written_bytes += more->written_bytes;
    sum->elapsed_ns += more->elapsed_ns;
    sum->max_ns = MAX(sum->max_ns, more->max_ns);
}

static int compare_calls(const void *left, const void *right)
{
    const struct file_total *a = *(struct file_total *const *)left;
    const struct file_total *b = *(struct file_total *const *)right;
    return COMPARE(a->calls, b->calls) ?: COMPARE(a->key, b->key);
}

static void make_room(struct file_group *group)
{
    AUTO_VEC VEC(struct file_total *) rows = {0};
    map_each (slot, &group->rows)
        vec_push(&rows, slot->value.pointer);
    vec_sort(&rows, compare_calls);
    group->others.name = "(others)";
    group->others.pid = -1;
    for (size_t i = 0; i < rows.count / 2; i++) {
        merge(&group->others, rows.items[i]);
        map_remove(&group->rows, rows.items[i]->key);
        free(rows.items[i]);
    }
}

static void add(struct file_group *group, const char *name, int64_t pid,
                const struct file_total *one)
{
    const uint64_t key = hash_mix(name ? hash_bytes(name, strlen(name)) : 1, (uint64_t)pid);
    struct file_total *row = map_get(&group->rows, key);
    if (!row) {
        if (group->rows.count >= MAX_FILE_TOTALS)
            make_room(group);
        row = map_put(&group->rows, key)->pointer =
            file_total_copy(&(struct file_total){.name = name, .pid = pid, .key = key});
    }
    merge(row, one);
}

/* A call that moves bytes between two files writes to its second, except for sendfile. */
static size_t written_operand(const struct file_call *call)
{
    static const char *const writers[] = {"write", "send", "page_out", "vmsplice"};
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (strstr(call->name, writers[i]))
            return 0;
    return 1;
}

/* What a disk does for a call has been counted with that call, except in the totals by call. */
void file_totals_add(struct file_totals *totals, const struct file_call *call)
{
    if (call->blocked)
        return;
    const int error = file_call_errno(call);
    const uint64_t elapsed_ns = (uint64_t)MAX(call->elapsed_ns, 0);
    const uint64_t bytes = (uint64_t)MAX(call->bytes, 0);
    const size_t written = bytes ? written_operand(call) : 1;
    const bool has_two = call->path_count > 1;
    struct file_total one = {.calls = 1,
                             .errors = error != 0,
                             .timed = call->elapsed_ns >= 0,
                             .read_bytes = has_two || written ? bytes : 0,
                             .written_bytes = has_two || !written ? bytes : 0,
                             .elapsed_ns = elapsed_ns,
                             .max_ns = elapsed_ns};
    add(&totals->groups[BY_CALL], call->name, -1, &one);
    if (call->classes & CLASS_DISKIO)
        return;
    totals->calls++;
    totals->errors += one.errors;
    add(&totals->groups[BY_PROCESS], call->process_name, call->pid, &one);
    if ((error == ENOENT || error == ENOTDIR) && call->classes & CLASS_PATHNAME &&
        call->paths[0].text)
        add(&totals->groups[BY_MISSING_FILE], call->paths[0].text, -1, &one);

    for (size_t i = 0; i < (has_two && bytes ? 2U : call->path_count > 0); i++) {
        const struct call_path *path = &call->paths[i];
        const bool is_socket =
            path->endpoints && descriptor_type_of(path->text) == DESCRIPTOR_SOCKET;
        one.read_bytes = i == written ? 0 : bytes;
        one.written_bytes = i == written ? bytes : 0;
        add(&totals->groups[BY_FILE], is_socket ? path->endpoints : path->text, -1, &one);
    }
}
