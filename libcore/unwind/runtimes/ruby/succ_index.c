#include "libcore/unwind/runtimes/ruby/succ_index.h"

/* The first positions have their ranks written out, nine to a word. Blocks of bits follow. */
enum { DIRECT_POSITIONS = 54, RANKS_IN_WORD = 9, RANK_BITS = 7 };
enum { WORD_BITS = 64, BLOCK_WORDS = 8, BLOCK_BITS = BLOCK_WORDS * WORD_BITS };

struct block {
    uint32_t rank;       /* before the block */
    uint64_t word_ranks; /* only a short cut */
    uint64_t bits[BLOCK_WORDS];
};

uint64_t succ_index_rank(const struct memory *memory, uint64_t table, uint32_t position)
{
    if (position < DIRECT_POSITIONS) {
        uint64_t ranks;
        if (!memory->read(memory->context, table + position / RANKS_IN_WORD * sizeof ranks, &ranks,
                          sizeof ranks))
            return 0;
        return ranks >> position % RANKS_IN_WORD * RANK_BITS & ((1U << RANK_BITS) - 1);
    }
    const uint64_t blocks = table + DIRECT_POSITIONS / RANKS_IN_WORD * sizeof(uint64_t);
    const uint32_t index = (position - DIRECT_POSITIONS) / BLOCK_BITS;
    const uint32_t bit = (position - DIRECT_POSITIONS) % BLOCK_BITS;
    struct block block;
    if (!memory->read(memory->context, blocks + index * sizeof block, &block, sizeof block))
        return 0;
    block.bits[bit / WORD_BITS] <<= WORD_BITS - 1 - bit % WORD_BITS;
    uint64_t rank = block.rank;
    for (uint32_t i = 0; i <= bit / WORD_BITS; i++)
        rank += (uint64_t)__builtin_popcountll(block.bits[i]);
    return rank;
}
