#include "libcore/instruments/tasks/history.h"

#include "libcore/record/event_records.h"
#include "libcore/record/packed.h"

enum { REFRESHES_PER_HISTORY_SEGMENT = 60, MAX_OPEN_SIZE = 1 << 20 };

static void free_segment(struct history_segment *segment)
{
    buffer_free(&segment->keyframe);
    buffer_free(&segment->snapshots);
}

void history_free(struct history *history)
{
    vec_each (segment, &history->segments)
        free_segment(segment);
    vec_free(&history->segments);
}

bool snapshot_is_refresh(const void *snapshot, size_t size)
{
    struct bytes bytes = bytes_of(snapshot, size);
    struct snapshot_entry entry;
    return snapshot_next_entry(&bytes, &entry) && entry.kind == ENTRY_SYSTEM;
}

static void pack_in_place(struct buffer *buffer)
{
    AUTO_BUFFER struct buffer packed = {0};
    pack(&packed, buffer->data, buffer->size);
    buffer_free(buffer);
    *buffer = (struct buffer){
        .data = alloc_copy(packed.data, packed.size), .size = packed.size, .capacity = packed.size};
}

static struct history_segment *last_segment(const struct history *history)
{
    return history->segments.count ? &history->segments.items[history->segments.count - 1] : NULL;
}

static struct history_segment *begin_segment(struct history *history, const struct machine *present)
{
    if (last_segment(history))
        pack_in_place(&last_segment(history)->snapshots);
    struct history_segment segment = {.first_refresh = history->refreshes};
    machine_write_keyframe(present, &segment.keyframe);
    pack_in_place(&segment.keyframe);
    return vec_push(&history->segments, segment);
}

size_t history_size(const struct history *history)
{
    return vec_sum(segment, &history->segments, segment->keyframe.size + segment->snapshots.size);
}

static void drop_oldest(struct history *history, uint64_t now_ns)
{
    while (history->segments.count > 1) {
        struct history_segment *oldest = &history->segments.items[0];
        if (!(history->max_bytes && history_size(history) > history->max_bytes) &&
            !(history->max_age_ns && now_ns - oldest->last_uptime_ns > history->max_age_ns))
            return;
        free_segment(oldest);
        vec_remove(&history->segments, 0);
    }
}

bool history_advance(struct history *history, struct machine *present, const void *snapshot,
                     size_t size)
{
    const bool is_refresh = snapshot_is_refresh(snapshot, size);
    struct history_segment *segment = last_segment(history);
    if (!segment || (is_refresh && (history->refreshes - segment->first_refresh >=
                                        REFRESHES_PER_HISTORY_SEGMENT ||
                                    segment->snapshots.size >= MAX_OPEN_SIZE)))
        segment = begin_segment(history, present);
    recording_add_record(&segment->snapshots, EVENT_SNAPSHOT, snapshot, size);
    history->refreshes += is_refresh;

    const bool sound = machine_apply(present, snapshot, size);
    segment->last_uptime_ns = machine_value(present, SYSTEM_UPTIME_NS);
    drop_oldest(history, segment->last_uptime_ns);
    return sound;
}

uint64_t history_oldest(const struct history *history)
{
    return history->segments.count ? history->segments.items[0].first_refresh : 0;
}

void history_recall(const struct history *history, uint64_t refresh, struct machine *machine)
{
    const struct history_segment *segment = last_segment(history);
    machine_free(machine);
    if (!segment)
        return;
    while (segment > history->segments.items && segment->first_refresh > refresh)
        segment--;

    AUTO_BUFFER struct buffer unpacked = {0};
    unpack(&unpacked, segment->keyframe.data, segment->keyframe.size);
    machine_apply(machine, unpacked.data, unpacked.size);
    unpacked.size = 0;
    const struct buffer *snapshots = &segment->snapshots;
    if (segment != last_segment(history) && unpack(&unpacked, snapshots->data, snapshots->size))
        snapshots = &unpacked;

    uint64_t next = segment->first_refresh;
    struct bytes bytes = bytes_of(snapshots->data, snapshots->size);
    for (struct record record; recording_take_record(&bytes, &record);) {
        if (snapshot_is_refresh(record.bytes, record.size) && next++ > refresh)
            return;
        machine_apply(machine, record.bytes, record.size);
    }
}
