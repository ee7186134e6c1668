#include "libcore/profile/timeline.h"

void timeline_free(struct timeline *timeline)
{
    vec_free(&timeline->tracks);
    free(timeline->track_of);
    free(timeline->is_shown);
    free(timeline->depths);
    *timeline = (struct timeline){0};
}

static void measure_stacks(struct timeline *timeline, const struct stack_filter *filter)
{
    const struct sample_log *log = timeline->log;
    CLEANUP(profile_free) struct profile profile = sample_log_profile(log, timeline->range, false);
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = &profile, .namer = log->stacks.list.namer, .filter = filter};
    vec_each (thread, &profile.threads)
        timeline->is_shown[thread->number] = stack_filter_shows_thread(filter, thread);
    vec_each (entry, &profile.entries) {
        if (timeline->depths[entry->stack] || !stack_cursor_seek(&cursor, entry))
            continue;
        timeline->depths[entry->stack] = (uint32_t)cursor.steps.count;
        timeline->max_depth = MAX(timeline->max_depth, timeline->depths[entry->stack]);
    }
}

/* The sample's entry in `track_of`, or NULL if the filter leaves it out. */
static uint32_t *slot_of(const struct timeline *timeline, const struct logged_sample *sample)
{
    if (!timeline->depths[sample->stack] || !timeline->is_shown[sample->thread] ||
        (timeline->range.cpu && timeline->range.cpu != sample->cpu) ||
        (timeline->is_by_cpu && !sample->cpu))
        return NULL;
    return &timeline->track_of[timeline->is_by_cpu ? sample->cpu : sample->thread];
}

static int compare_tracks(const void *left, const void *right)
{
    const struct track *a = left, *b = right;
    return COMPARE(b->kind == TRACK_LOSSES, a->kind == TRACK_LOSSES)
               ?: a->thread ? COMPARE(b->running_weight, a->running_weight)
                                  ?: COMPARE(a->thread->number, b->thread->number)
                            : COMPARE(a->cpu, b->cpu);
}

struct timeline timeline_build(const struct sample_log *log, const struct stack_filter *filter,
                               bool is_by_cpu)
{
    struct timeline timeline = {
        log,
        is_by_cpu,
        .range.cpu = filter->range.cpu,
        .track_of =
            alloc_zeroed(is_by_cpu ? MAX_LOGGED_CPUS + 1 : log->threads.count, sizeof(uint32_t)),
        .is_shown = alloc_zeroed(log->threads.count, sizeof(bool)),
        .depths = alloc_zeroed(log->stacks.list.ends.count, sizeof(uint32_t))};
    measure_stacks(&timeline, filter);
    if (log->losses.count)
        vec_push(&timeline.tracks, (struct track){.kind = TRACK_LOSSES});
    vec_each (sample, &log->samples) {
        uint32_t *slot = slot_of(&timeline, sample);
        if (!slot)
            continue;
        if (!*slot || !timeline.tracks.items) {
            vec_push(&timeline.tracks,
                     is_by_cpu ? (struct track){.kind = TRACK_CPU, .cpu = sample->cpu}
                               : (struct track){.kind = TRACK_THREAD,
                                                .thread = &log->threads.items[sample->thread]});
            *slot = (uint32_t)timeline.tracks.count;
        }
        timeline.tracks.items[*slot - 1].weight += sample->weight;
        timeline.tracks.items[*slot - 1].running_weight += sample->is_blocked ? 0 : sample->weight;
    }
    vec_sort(&timeline.tracks, compare_tracks);
    vec_each (track, &timeline.tracks)
        if (track->kind != TRACK_LOSSES)
            timeline.track_of[track->thread ? track->thread->number : track->cpu] =
                (uint32_t)(track - timeline.tracks.items) + 1;
    return timeline;
}

struct binning {
    int64_t from_ns, to_ns;
    size_t width;
    double bins_per_ns;
};

static size_t bin_at(const struct binning *binning, double position)
{
    return (size_t)CLAMP(position, 0, (double)binning->width - 1);
}

static void add_to_bin(struct bin *bin, const struct logged_sample *sample, double weight,
                       uint32_t depth)
{
    double *sum = sample->is_blocked ? &bin->blocked : &bin->running;
    if (weight <= 0)
        return;
    *sum += weight;
    if (sample->is_blocked && bin->running > 0)
        return;
    bin->depth += ((double)depth - bin->depth) * weight / *sum;
    bin->example = sample;
}

static void spread(const struct timeline *timeline, const struct binning *binning, struct bin *bins,
                   const struct logged_sample *sample)
{
    const int64_t begin_ns = sample_log_begin_ns(timeline->log, sample);
    const double left = (double)(begin_ns - binning->from_ns) * binning->bins_per_ns;
    const double right = (double)(sample->time_ns - binning->from_ns) * binning->bins_per_ns;
    for (size_t i = bin_at(binning, left);
         begin_ns <= binning->to_ns && i <= bin_at(binning, right); i++) {
        const double share =
            right > left ? (MIN(right, (double)i + 1) - MAX(left, (double)i)) / (right - left) : 1;
        add_to_bin(&bins[i], sample, share * (double)sample->weight,
                   timeline->depths[sample->stack]);
    }
}

struct bin *timeline_bins(const struct timeline *timeline, const struct track *const *tracks,
                          size_t count, int64_t from_ns, int64_t to_ns, size_t width)
{
    const struct binning binning = {.from_ns = from_ns,
                                    .to_ns = to_ns,
                                    .width = width,
                                    .bins_per_ns = (double)width / (double)MAX(to_ns - from_ns, 1)};
    struct bin *bins = alloc_zeroed(count * width, sizeof *bins);
    AUTO_FREE size_t *row_of = alloc_zeroed(timeline->tracks.count + 1, sizeof *row_of);
    for (size_t i = 0; width && i < count; i++) {
        row_of[tracks[i] - timeline->tracks.items + 1] = i + 1;
        vec_each (loss, &timeline->log->losses)
            if (tracks[i]->kind == TRACK_LOSSES && loss->time_ns >= from_ns &&
                loss->time_ns <= to_ns)
                bins[i * width +
                     bin_at(&binning, (double)(loss->time_ns - from_ns) * binning.bins_per_ns)]
                    .running += (double)loss->count;
    }
    vec_each (sample, &timeline->log->samples) {
        const uint32_t *slot = sample->time_ns >= from_ns ? slot_of(timeline, sample) : NULL;
        if (slot && row_of[*slot])
            spread(timeline, &binning, bins + (row_of[*slot] - 1) * width, sample);
    }
    return bins;
}
