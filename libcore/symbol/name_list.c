#include "libcore/symbol/name_list.h"

#include <unistd.h>

#include "libcore/base/parse.h"

enum { MAX_TEXT_SIZE = 256 << 20, PIECE_SIZE = 1 << 16, MAX_OVERLAPS = 4096 };
/* The kernel gives no sizes. Further than this from a symbol is code that it does not list. */
enum { MAX_KERNEL_FUNCTION_SIZE = 128 << 10 };

void name_list_free(struct name_list *list)
{
    buffer_free(&list->text);
    vec_free(&list->names);
}

static void parse_line(struct name_list *list, char *line, bool is_kernels)
{
    const char *cursor = line;
    struct listed_name name = {.size = MAX_KERNEL_FUNCTION_SIZE};
    if (!scan_hex(&cursor, &name.start) || !name.start)
        return;
    if (is_kernels
            ? !scan_char(&cursor, 't') && !scan_char(&cursor, 'T') && !scan_char(&cursor, 'W')
            : !scan_hex(&cursor, &name.size))
        return;
    char *text = line + (cursor - line) + strspn(cursor, " \t");
    /* The compiler's copies of a function have suffixes like ".isra.0". */
    text[strcspn(text, is_kernels ? ".\t" : "\r")] = '\0';
    if (!*text || (is_kernels && strncmp(text, "__pfx_", strlen("__pfx_")) == 0))
        return;
    name.name_at = (size_t)(text - list->text.data);
    list->longest = MAX(list->longest, name.size);
    vec_push(&list->names, name);
}

static int compare_names(const void *left, const void *right)
{
    const struct listed_name *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->name_at, b->name_at);
}

bool name_list_parse(struct name_list *list, bool is_kernels)
{
    const size_t count = list->names.count;
    char *text = buffer_text(&list->text);
    for (char *end; (end = memchr(text + list->parsed, '\n', list->text.size - list->parsed));) {
        *end = '\0';
        parse_line(list, text + list->parsed, is_kernels);
        list->parsed = (size_t)(end - text) + 1;
    }
    if (list->names.count == count)
        return false;
    vec_sort(&list->names, compare_names);
    for (size_t i = 1; is_kernels && i < list->names.count; i++) {
        struct listed_name *before = &list->names.items[i - 1];
        before->size = MIN(before->size, list->names.items[i].start - before->start);
    }
    list->longest = is_kernels ? 0 : list->longest;
    return true;
}

bool name_list_read(struct name_list *list, int fd, bool is_kernels)
{
    struct buffer *text = &list->text;
    for (ssize_t size;
         text->size < MAX_TEXT_SIZE &&
         (size = pread(fd, buffer_reserve(text, PIECE_SIZE), PIECE_SIZE, (off_t)text->size)) > 0;)
        text->size += (size_t)size;
    return name_list_parse(list, is_kernels);
}

/* A compiler puts new code where old was, and lists it further on. */
const char *name_list_find(const struct name_list *list, uint64_t address)
{
    const struct listed_name *names = list->names.items, *best = NULL;
    const size_t end = vec_partition(&list->names, i, names[i].start <= address);
    for (size_t i = end; i-- > 0 && end - i <= MAX_OVERLAPS;) {
        if (address - names[i].start < names[i].size && (!best || names[i].name_at > best->name_at))
            best = &names[i];
        if (address - names[i].start >= list->longest)
            break;
    }
    return best ? list->text.data + best->name_at : NULL;
}
