/* Remembers what was read, to tell later whether it has changed. */

#include "libcore/base/vec_index.h"
#include "libcore/unwind/runtimes/go/go.h"

enum { MAX_READINGS = 1 << 16 };

void go_history_free(struct go_history *history)
{
    vec_free(&history->readings);
    map_free(&history->index);
}

struct go_reading go_history_add(struct go_history *history, uint64_t key, uint64_t value)
{
    if (history->readings.count == MAX_READINGS)
        go_history_free(history);
    struct go_reading *reading =
        vec_find_or_add(&history->readings, &history->index, key, (struct go_reading){0});
    if (!reading->count || reading->value != value)
        *reading = (struct go_reading){
            .value = value, .since_ns = clock_now_ns(), .has_varied = reading->count > 0};
    reading->count++;
    return *reading;
}

struct go_reading go_history_find(const struct go_history *history, uint64_t key)
{
    const union map_value *slot = map_find(&history->index, key);
    return slot ? history->readings.items[slot->number - 1] : (struct go_reading){0};
}
