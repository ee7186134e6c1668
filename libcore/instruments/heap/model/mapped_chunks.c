/*
 * Finds the large blocks that malloc maps one by one. Nothing lists them, and other data can look
 * like their headers, so a set of candidates is believed only if it fits malloc's own total. The
 * sets tried are all candidates, then those that something points at, then those with some more.
 */

#include "libcore/instruments/heap/model/walker.h"

struct candidate {
    struct chunk_range chunks;
    bool is_pointed_at, is_chosen;
};

typedef VEC(struct candidate) candidate_list;

/* memalign moves the chunk up, and leaves the first header behind, which realloc then outdates. */
static struct chunk_range find_mapped_chunk(struct walker *walker, uint64_t start)
{
    const uint64_t page_size = walker->snapshot->page_size, trailer = mapped_trailer_size(walker);
    const uint64_t head = word_at(walker, start + WORD) + trailer;
    if (word_at(walker, start) || head % page_size != IS_MAPPED || head == IS_MAPPED)
        return (struct chunk_range){0};
    struct chunk_range chunks = {
        {start, start + head - IS_MAPPED}, .first = start, .end = IS_ONE_MAPPED_CHUNK};
    for (uint64_t alignment = LEAST_CHUNK; alignment && alignment < head; alignment *= 2) {
        uint64_t chunk = page_end(start + CHUNK_HEADER, alignment) - CHUNK_HEADER;
        chunk += chunk - start < LEAST_CHUNK && !trailer ? alignment : 0;
        if (word_at(walker, chunk) == chunk - start &&
            (chunk + word_at(walker, chunk + WORD) + trailer) % page_size == IS_MAPPED) {
            chunks.first = chunk;
            chunks.whole.end = chunk + chunk_size(walker, chunk) + trailer;
            break;
        }
    }
    return chunks.whole.end >= chunks.first + LEAST_CHUNK && walker_is_mapped(walker, chunks.whole)
               ? chunks
               : (struct chunk_range){0};
}

static void find_candidates(struct walker *walker, candidate_list *candidates)
{
    const struct memory_snapshot *snapshot = walker->snapshot;
    AUTO_VEC range_list taken = {0};
    vec_each (chunks, &walker->chunk_ranges)
        vec_push(&taken, chunks->whole);
    ranges_settle(&taken);
    vec_each (run, &snapshot->runs) {
        for (uint64_t page = run->address; page < run->address + run->size;
             page += snapshot->page_size) {
            const struct range *other = ranges_next(&taken, page);
            const struct region *region = region_map_find(&snapshot->map, page);
            if ((other && other->start <= page) || !region || region_has_file(region) ||
                region->shared)
                continue;
            const struct chunk_range chunks = find_mapped_chunk(walker, page);
            if (chunks.first && (!other || chunks.whole.end <= other->start))
                vec_push(candidates, (struct candidate){chunks});
        }
    }
}

static void find_pointers(const struct memory_snapshot *snapshot, candidate_list *candidates)
{
    AUTO_MAP struct map by_block = {0};
    vec_each (candidate, candidates)
        map_put(&by_block, candidate->chunks.first + CHUNK_HEADER)->pointer = candidate;
    vec_each (run, &snapshot->runs) {
        for (size_t i = 0; i < run->size / WORD; i++) {
            const uint64_t word = run_word(run, i);
            struct candidate *candidate =
                word && word % CHUNK_ALIGNMENT == 0 ? map_get(&by_block, word) : NULL;
            if (candidate)
                candidate->is_pointed_at = true;
        }
    }
}

static uint64_t size_of(const struct candidate *candidate)
{
    return candidate->chunks.whole.end - candidate->chunks.whole.start;
}

enum choice { ALL, POINTED_AT, AND_THOSE_THAT_FIT, AND_ONE, AND_NO_MORE };

/* Returns their sum. `left` is what those that are pointed at leave of the total. */
static struct alloc_log_amount choose(candidate_list *candidates, enum choice choice, uint64_t left)
{
    struct alloc_log_amount sum = {0};
    uint64_t end = 0;
    const struct candidate *next_sure = candidates->items;
    vec_each (candidate, candidates) {
        const struct candidate *last = candidates->items + candidates->count;
        while (next_sure < last && (next_sure <= candidate || !next_sure->is_pointed_at))
            next_sure++;
        const bool is_free =
            next_sure == last || candidate->chunks.whole.end <= next_sure->chunks.whole.start;
        const bool is_added = is_free && (choice == AND_ONE ? size_of(candidate) == left
                                                            : choice == AND_THOSE_THAT_FIT &&
                                                                  size_of(candidate) <= left);
        candidate->is_chosen = candidate->chunks.whole.start >= end &&
                               (choice == ALL || candidate->is_pointed_at || is_added);
        if (!candidate->is_chosen)
            continue;
        left = choice == AND_ONE && !candidate->is_pointed_at ? 0 : left;
        amount_add(&sum, (struct alloc_log_amount){.blocks = 1, .bytes = size_of(candidate)});
        end = candidate->chunks.whole.end;
    }
    return sum;
}

/* Where chunks have trailers, each mremap counts one again, so only their number stays exact. */
static bool is_whole(const struct walker *walker, struct alloc_log_amount sum,
                     struct alloc_log_amount total)
{
    return mapped_trailer_size(walker) ? sum.blocks == total.blocks && sum.bytes <= total.bytes
                                       : sum.bytes == total.bytes;
}

void walker_add_mapped_chunks(struct walker *walker, struct alloc_log_amount total)
{
    struct heap *heap = walker->heap;
    AUTO_VEC candidate_list candidates = {0};
    uint64_t left = 0;
    total.bytes = page_start(total.bytes, walker->snapshot->page_size);
    find_candidates(walker, &candidates);
    struct alloc_log_amount sum = choose(&candidates, ALL, 0);
    if (!is_whole(walker, sum, total))
        find_pointers(walker->snapshot, &candidates);
    static const enum choice attempts[] = {POINTED_AT, AND_THOSE_THAT_FIT, AND_ONE, AND_NO_MORE};
    for (size_t i = 0; !is_whole(walker, sum, total) && i < COUNT_OF(attempts); i++) {
        const enum choice choice = attempts[i];
        sum = choose(&candidates, choice, left);
        left = choice == POINTED_AT ? total.bytes - MIN(sum.bytes, total.bytes) : left;
    }
    const uint64_t bytes = sum.bytes <= total.bytes ? sum.bytes : 0;
    heap->missing_bytes = is_whole(walker, sum, total) ? 0 : total.bytes - bytes;
    vec_each (candidate, &candidates)
        if (bytes && candidate->is_chosen)
            vec_push(&walker->chunk_ranges, candidate->chunks)->arena =
                (uint32_t)heap->arenas.count;
    if (bytes)
        vec_push(&heap->arenas, (struct arena){0});
}
