#include "libcore/record/moment.h"

/* The first byte holds the kind and the count of values. */
enum { KIND_STEP = MAX_MOMENT_VALUES + 1, MAX_MOMENT_SIZE = (4 + KIND_STEP) * MAX_VARINT_SIZE };

void moment_add(struct buffer *out, int64_t *latest_ns, const struct moment *moment)
{
    const int64_t step_ns = MAX(moment->time_ns - *latest_ns, 0);
    char *start = buffer_reserve(out, MAX_MOMENT_SIZE), *next = start;
    *latest_ns += step_ns;
    *next++ = (char)(moment->kind * KIND_STEP + moment->count);
    next = varint_put(varint_put(varint_put(next, (uint64_t)step_ns), moment->cpu), moment->thread);
    for (unsigned i = 0; i < moment->count; i++)
        next = varint_put(next, moment->values[i]);
    out->size += (size_t)(next - start);
    if (moment->kind >= MOMENT_LABEL)
        buffer_add(out, moment->text, strlen(moment->text) + 1);
}

bool moment_take(struct bytes *bytes, int64_t *latest_ns, struct moment *moment)
{
    if (bytes->next == bytes->end)
        return false;
    const uint8_t first = (uint8_t)*bytes->next++;
    const uint64_t step_ns = varint_take(bytes), cpu = varint_take(bytes);
    *moment = (struct moment){first / KIND_STEP, (uint32_t)cpu, .thread = varint_take(bytes),
                              .count = first % KIND_STEP};
    for (unsigned i = 0; i < moment->count; i++)
        moment->values[i] = varint_take(bytes);
    if (moment->kind >= MOMENT_LABEL)
        moment->text =
            bytes_take(bytes, strnlen(bytes->next, (size_t)(bytes->end - bytes->next)) + 1);
    bytes->damaged |= __builtin_add_overflow(*latest_ns, step_ns, latest_ns);
    bytes->damaged |= cpu >= MAX_MOMENT_CPUS;
    moment->time_ns = *latest_ns;
    return !bytes->damaged;
}
