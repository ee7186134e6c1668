/* The decoder of Ruby's line tables, against counting. */

#include "tests/unit/unit.h"

#include "libcore/linux/proc/remote_memory.h"
#include "libcore/unwind/runtimes/ruby/succ_index.h"

enum { BLOCKS = 3, DIRECT = 54, BLOCK_BITS = 512, POSITIONS = DIRECT + BLOCKS * BLOCK_BITS };
enum { ADDRESS = 0x10000 };

struct table {
    uint64_t direct[DIRECT / 9];
    struct {
        uint32_t rank;
        uint64_t word_ranks, bits[BLOCK_BITS / 64];
    } blocks[BLOCKS];
};

/* An entry begins at the first position, and at one in `rarity` of the others. */
static void fill(struct table *table, uint32_t *ranks, uint64_t rarity)
{
    for (uint32_t position = 0, rank = 0; position < POSITIONS; position++) {
        const uint64_t begins = position == 0 || random_below(rarity) == 0;
        const uint32_t block = (position - DIRECT) / BLOCK_BITS;
        const uint32_t bit = (position - DIRECT) % BLOCK_BITS;
        if (position >= DIRECT && bit == 0)
            table->blocks[block].rank = rank;
        ranks[position] = rank += (uint32_t)begins;
        if (position < DIRECT)
            table->direct[position / 9] |= (uint64_t)rank << position % 9 * 7;
        else
            table->blocks[block].bits[bit / 64] |= begins << bit % 64;
    }
}

TEST(each_position_has_the_count_of_entries_up_to_it)
{
    for (uint64_t rarity = 1; rarity < 2000; rarity += 1 + rarity / 4) {
        struct table table = {0};
        uint32_t ranks[POSITIONS];
        struct memory_copy copy = {
            .address = ADDRESS, .bytes = (const char *)&table, .size = sizeof table};
        const struct memory memory = memory_of_copy(&copy);
        fill(&table, ranks, rarity);
        for (uint32_t position = 0; position < POSITIONS; position++)
            assert_int_equal(succ_index_rank(&memory, ADDRESS, position), ranks[position]);
        assert_int_equal(succ_index_rank(&memory, ADDRESS, POSITIONS), 0);
        assert_int_equal(succ_index_rank(&memory, ADDRESS, UINT32_MAX), 0);
        assert_int_equal(succ_index_rank(&memory, 0, 0), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_position_has_the_count_of_entries_up_to_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
