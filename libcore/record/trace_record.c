#include "libcore/record/trace_record.h"

/* The first byte holds the kind and the count of values. */
enum {
    KIND_STEP = MAX_TRACE_VALUES + 1,
    MAX_TRACE_RECORD_SIZE = (4 + KIND_STEP) * MAX_VARINT_SIZE
};

/* The format keeps these numbers for kinds with a text, so that a reader can skip unknown ones. */
static bool has_text(unsigned kind)
{
    enum { FIRST_WITH_TEXT = 24 };
    return kind >= FIRST_WITH_TEXT;
}

void trace_record_add(struct buffer *out, int64_t *latest_ns, const struct trace_record *record)
{
    const int64_t step_ns = MAX(record->time_ns - *latest_ns, 0);
    char *start = buffer_reserve(out, MAX_TRACE_RECORD_SIZE), *next = start;
    *latest_ns += step_ns;
    *next++ = (char)(record->kind * KIND_STEP + record->count);
    next = varint_put(varint_put(varint_put(next, (uint64_t)step_ns), record->cpu), record->thread);
    for (unsigned i = 0; i < record->count; i++)
        next = varint_put(next, record->values[i]);
    out->size += (size_t)(next - start);
    if (has_text(record->kind))
        buffer_add(out, record->text, strlen(record->text) + 1);
}

bool trace_record_take(struct bytes *bytes, int64_t *latest_ns, struct trace_record *record)
{
    if (bytes->next == bytes->end)
        return false;
    const uint8_t first = (uint8_t)*bytes->next++;
    const uint64_t step_ns = varint_take(bytes), cpu = varint_take(bytes);
    *record = (struct trace_record){.kind = first / KIND_STEP,
                                    .cpu = (uint32_t)cpu,
                                    .thread = varint_take(bytes),
                                    .count = first % KIND_STEP};
    for (unsigned i = 0; i < record->count; i++)
        record->values[i] = varint_take(bytes);
    if (has_text(record->kind))
        record->text =
            bytes_take(bytes, strnlen(bytes->next, (size_t)(bytes->end - bytes->next)) + 1);
    bytes->damaged |= __builtin_add_overflow(*latest_ns, step_ns, latest_ns);
    bytes->damaged |= cpu >= MAX_TRACE_CPUS;
    record->time_ns = *latest_ns;
    return !bytes->damaged;
}
