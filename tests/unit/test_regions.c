#include "tests/unit/unit.h"

#include "libcore/collect/maps.h"
#include "libcore/model/regions/classify.h"

enum { R = PROTECT_READ, W = PROTECT_WRITE, X = PROTECT_EXECUTE };

static const char maps[] = "10000-11000 r--p 00000000 00:01 7 /lib/a.so\n"
                           "11000-13000 r-xp 00001000 00:01 7 /lib/a.so\n"
                           "13000-14000 ---p 00003000 00:01 7 /lib/a.so\n"
                           "14000-15000 r--p 00003000 00:01 7 /lib/a.so\n"
                           "15000-16000 rw-p 00004000 00:01 7 /lib/a.so\n"
                           "16000-18000 rw-p 00000000 00:00 0\n"
                           "20000-26000 r--p 00000000 00:01 7 /lib/a.so\n"
                           "30000-31000 ---p 00000000 00:00 0\n"
                           "31000-39000 rw-p 00000000 00:00 0\n"
                           "40000-48000 rw-p 00000000 00:00 0\n"
                           "50000-51000 rwxp 00000000 00:00 0\n"
                           "60000-61000 rw-s 00000000 00:02 9 /memfd:x (deleted)\n"
                           "70000-71000 ---p 00000000 00:00 0\n"
                           "80000-81000 rw-p 00000000 00:00 0 [stack]\n"
                           "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n";

static void classify(struct region_map *map, uint64_t data_memory_size)
{
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = map};
    CLEANUP(region_evidence_free) struct region_evidence evidence = {.pid = 1, .page_size = 0x1000};
    const struct image_layout layout = {{{0, 0, 0x800, 0x800, R},
                                         {0x1000, 0x1000, 0x1800, 0x1800, R | X},
                                         {0x4e00, 0x3e00, 0x400, data_memory_size, R | W}},
                                        3,
                                        0x4e00,
                                        0x5000};
    vec_push(&evidence.images, (struct mapped_image){1, 7, layout});
    vec_push(&evidence.threads, (struct thread_stack){1, "main", 0});
    vec_push(&evidence.threads, (struct thread_stack){2, "worker", 0x38000});
    vec_push(&evidence.threads, (struct thread_stack){3, "fiber", 0x41000});
    maps_parser_feed(&parser, maps, sizeof maps - 1);
    regions_classify(map, &evidence);
}

TEST(each_region_gets_its_type)
{
    AUTO_REGION_MAP struct region_map map = {0};
    AUTO_BUFFER struct buffer types = {0};
    classify(&map, 0x2400);
    vec_each (region, &map.regions)
        buffer_printf(&types, "%s ", region_type_name(region->type));
    assert_string_equal(buffer_text(&types), "rodata text reserved relro data bss file guard stack "
                                             "anonymous jit shared reserved stack kernel ");
    assert_string_equal(map.regions.items[8].detail, "thread 2 (worker)");
    assert_string_equal(map.regions.items[9].detail, "holds the stack of thread 3 (fiber)");
    assert_int_equal(map.regions.items[13].tid, 1);
    assert_int_equal(regions_summarize(&map).total.use.virtual_bytes, 0x23000);
}

TEST(a_bss_merged_with_more_is_not_called_bss)
{
    AUTO_REGION_MAP struct region_map map = {0};
    classify(&map, 0x1400);
    assert_int_equal(map.regions.items[5].type, REGION_ANONYMOUS);
    assert_string_equal(map.regions.items[5].detail, "starts with the bss of /lib/a.so");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_region_gets_its_type),
        cmocka_unit_test(a_bss_merged_with_more_is_not_called_bss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
