#include "libcore/instruments/tasks/history.h"

#include "libcore/record/packed.h"

enum { REFRESHES_PER_STRETCH = 60, MAX_OPEN_SIZE = 1 << 20 };

static void free_stretch(struct stretch *stretch)
{
    buffer_free(&stretch->keyframe);
    buffer_free(&stretch->snapshots);
}

void history_free(struct history *history)
{
    vec_each (stretch, &history->stretches)
        free_stretch(stretch);
    vec_free(&history->stretches);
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
    *buffer = (struct buffer){alloc_copy(packed.data, packed.size), packed.size, packed.size};
}

static struct stretch *last_stretch(const struct history *history)
{
    return history->stretches.count ? &history->stretches.items[history->stretches.count - 1]
                                    : NULL;
}

static struct stretch *begin_stretch(struct history *history, const struct machine *present)
{
    if (last_stretch(history))
        pack_in_place(&last_stretch(history)->snapshots);
    struct stretch stretch = {.first_refresh = history->refreshes};
    machine_write_keyframe(present, &stretch.keyframe);
    pack_in_place(&stretch.keyframe);
    return vec_push(&history->stretches, stretch);
}

size_t history_size(const struct history *history)
{
    size_t size = 0;
    vec_each (stretch, &history->stretches)
        size += stretch->keyframe.size + stretch->snapshots.size;
    return size;
}

static void drop_oldest(struct history *history, uint64_t now_ns)
{
    while (history->stretches.count > 1) {
        struct stretch *oldest = &history->stretches.items[0];
        if (!(history->max_bytes && history_size(history) > history->max_bytes) &&
            !(history->max_age_ns && now_ns - oldest->last_uptime_ns > history->max_age_ns))
            return;
        free_stretch(oldest);
        vec_remove(&history->stretches, 0);
    }
}

bool history_advance(struct history *history, struct machine *present, const void *snapshot,
                     size_t size)
{
    const bool is_refresh = snapshot_is_refresh(snapshot, size);
    struct stretch *stretch = last_stretch(history);
    if (!stretch ||
        (is_refresh && (history->refreshes - stretch->first_refresh >= REFRESHES_PER_STRETCH ||
                        stretch->snapshots.size >= MAX_OPEN_SIZE)))
        stretch = begin_stretch(history, present);
    varint_add(&stretch->snapshots, size);
    buffer_add(&stretch->snapshots, snapshot, size);
    history->refreshes += is_refresh;

    const bool sound = machine_apply(present, snapshot, size);
    stretch->last_uptime_ns = machine_value(present, SYSTEM_UPTIME_NS);
    drop_oldest(history, stretch->last_uptime_ns);
    return sound;
}

uint64_t history_oldest(const struct history *history)
{
    return history->stretches.count ? history->stretches.items[0].first_refresh : 0;
}

void history_recall(const struct history *history, uint64_t refresh, struct machine *machine)
{
    const struct stretch *stretch = last_stretch(history);
    machine_free(machine);
    if (!stretch)
        return;
    while (stretch > history->stretches.items && stretch->first_refresh > refresh)
        stretch--;

    AUTO_BUFFER struct buffer unpacked = {0};
    unpack(&unpacked, stretch->keyframe.data, stretch->keyframe.size);
    machine_apply(machine, unpacked.data, unpacked.size);
    unpacked.size = 0;
    const struct buffer *snapshots = &stretch->snapshots;
    if (stretch != last_stretch(history) && unpack(&unpacked, snapshots->data, snapshots->size))
        snapshots = &unpacked;

    uint64_t next = stretch->first_refresh;
    for (struct bytes bytes = bytes_of(snapshots->data, snapshots->size); bytes.next < bytes.end;) {
        const size_t size = varint_take(&bytes);
        const char *snapshot = bytes_take(&bytes, size);
        if (!snapshot || (snapshot_is_refresh(snapshot, size) && next++ > refresh))
            return;
        machine_apply(machine, snapshot, size);
    }
}
