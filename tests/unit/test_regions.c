#include "tests/unit/unit.h"

#include "libcore/instruments/vm/model/classify.h"
#include "libcore/instruments/vm/report/report.h"
#include "libcore/linux/proc/maps.h"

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

static const struct memory_shape wide = {8, 0x1000}, narrow = {4, 0x1000};

static void parse(struct region_map *map, const char *text)
{
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = map};
    maps_parser_feed(&parser, text, strlen(text));
}

static void classify(struct region_map *map, uint64_t data_memory_size)
{
    CLEANUP(region_evidence_free) struct region_evidence evidence = {1, wide};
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
    parse(map, maps);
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
    assert_int_equal(regions_summarize(&map, "").total.use.virtual_bytes, 0x23000);
}

TEST(a_bss_merged_with_more_is_not_called_bss)
{
    AUTO_REGION_MAP struct region_map map = {0};
    classify(&map, 0x1400);
    assert_int_equal(map.regions.items[5].type, REGION_ANONYMOUS);
    assert_string_equal(map.regions.items[5].detail, "holds the bss of /lib/a.so");
}

static const char *describe(struct buffer *out, const struct region_map *map)
{
    vec_each (region, &map->regions)
        buffer_printf(out, "%s: %s\n", region_type_name(region->type), region->detail ?: "");
    return buffer_text(out);
}

TEST(claims_may_share_a_region_or_span_several)
{
    AUTO_REGION_MAP struct region_map map = {0};
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(region_evidence_free) struct region_evidence evidence = {1, wide};
    parse(&map, "100000-101000 rw-p 00000000 00:00 0\n101000-142000 rw-p 00000000 00:00 0\n"
                "200000-220000 rw-p 00000000 00:00 0\n"
                "300000-400000 ---p 00000000 00:00 0\n400000-410000 rwxp 00000000 00:00 0\n"
                "500000-501000 rw-p 00000000 00:00 0 [anon:cache]\n"
                "4000000-4021000 rw-p 00000000 00:00 0\n4021000-8000000 ---p 00000000 00:00 0\n");
    vec_push(&evidence.parts, (struct region_part){0x4000000, 0x8000000, REGION_ARENA, 0, "arena"});
    vec_push(&evidence.parts,
             (struct region_part){0x100000, 0x140000, REGION_LARGE_BLOCK, 0, "block"});
    vec_push(&evidence.threads,
             (struct thread_stack){2, "a", .bounds = {0x110000, 0x110000, 0x120000}});
    vec_push(&evidence.threads,
             (struct thread_stack){3, "b", .bounds = {0x200000, 0x201000, 0x210000}});
    vec_push(&evidence.threads,
             (struct thread_stack){4, "c", .bounds = {0x210000, 0x211000, 0x220000}});
    vec_push(&evidence.threads,
             (struct thread_stack){5, "d", .bounds = {0x3fc000, 0x3fc000, 0x410000}});
    regions_classify(&map, &evidence);
    assert_string_equal(
        describe(&text, &map),
        "malloc-large: block\n"
        "malloc-large: block; also holds the stack of thread 2 (a), 8K unknown\n"
        "stack: the stacks of thread 3 (b), thread 4 (c); also holds 2 threads' guards\n"
        "reserved: holds the guard of thread 5 (d)\n"
        "stack: thread 5 (d)\nnamed: [anon:cache]\nmalloc-arena: arena\nreserved: room for "
        "arena\n");
    assert_int_equal(map.regions.items[2].part_count, 4);
    assert_int_equal(map.regions.items[2].tid, 0);
}

/* Regions of whole pages, with gaps and without, of which some are a file's. */
static void make_up(struct region_map *map)
{
    for (uint64_t end = 0x10000, left = 1 + random_below(12); left > 0; left--) {
        const uint64_t start = end + random_below(2) * 0x1000, pages = 1 + random_below(3);
        end = start + pages * 0x1000;
        vec_push(&map->regions,
                 (struct region){
                     start, end, .path = random_below(4) ? NULL : "/f\xff",
                     .protection = random_below(4) ? R | W : 0,
                     .use = {.virtual_bytes = end - start, random_below(pages + 1) * 0x1000}});
    }
}

TEST(parts_stay_inside_their_region_and_apart)
{
    static const enum region_type types[] = {REGION_BSS, REGION_ARENA, REGION_LARGE_BLOCK,
                                             REGION_STACK, REGION_GUARD};
    for (int round = 0; round < 3000; round++) {
        AUTO_REGION_MAP struct region_map map = {0};
        CLEANUP(region_evidence_free) struct region_evidence evidence = {1, wide};
        uint64_t end = 0;
        make_up(&map);
        for (uint64_t left = random_below(8); left > 0; left--) {
            const uint64_t start = 0x10000 + random_below(30) * 0x1000;
            vec_push(&evidence.parts,
                     (struct region_part){start, start + random_below(6) * 0x1000,
                                          types[random_below(COUNT_OF(types))], 0, "x"});
        }
        regions_classify(&map, &evidence);
        vec_each (region, &map.regions) {
            for (size_t i = 0; i < region->part_count; i++) {
                const struct region_part *part = &map.parts.items[region->first_part + i];
                assert_true(part->start >= MAX(end, region->start) && part->end <= region->end);
                end = part->end;
            }
        }
        const struct region_total total = regions_summarize(&map, "").total;
        regions_coalesce(&map);
        assert_int_equal(regions_summarize(&map, "").total.use.resident_bytes,
                         total.use.resident_bytes);
    }
}

TEST(glibcs_headers_are_believed_only_if_whole)
{
    const uint64_t heap = 0x7f0004000000, next = 0x7f0008000000;
    assert_int_equal(
        glibc_find_arena(wide, heap, (uint64_t[]){heap + 48, 0, 0x21000, 0x21000, 0x1000}),
        heap + 48);
    assert_int_equal(glibc_find_arena(wide, next, (uint64_t[]){heap + 32, heap, 0x1000, 0x9000, 0}),
                     heap + 32);
    assert_int_equal(glibc_find_arena(wide, next, (uint64_t[]){heap + 48, 0, 0x21000, 0x21000, 0}),
                     0);
    assert_int_equal(
        glibc_find_arena(wide, heap, (uint64_t[]){heap + 48, 0, 0x200000, 0x200000, 0x200000}),
        heap + 48);
    assert_int_equal(
        glibc_find_arena(narrow, 0xf7000000, (uint32_t[10]){0xf7000018, 0, 0x21000, 0x21000}),
        0xf7000018);

    assert_int_equal(glibc_find_block(wide, (uint64_t[5]){0, 0x41002}), 0x41000);
    assert_int_equal(glibc_find_block(wide, (uint64_t[5]){0, 0x40ff2}), 0x41000);
    assert_int_equal(glibc_find_block(wide, (uint64_t[5]){0, 0x41003}), 0);
    assert_int_equal(glibc_find_block(wide, (uint64_t[5]){0, 0x1002}), 0);
    assert_int_equal(glibc_find_block(narrow, (uint32_t[10]){0, 0, 8, 0x40ffa}), 0x41000);

    uint64_t words[GLIBC_DESCRIPTOR_SIZE / sizeof(uint64_t)] = {0x7f9a0, [100] = 0x10000, 0x70000,
                                                                0x1000};
    assert_int_equal(glibc_find_stack(wide, 0x7f9a0, words).guard_end, 0x11000);
    for (int round = 0; round < 300; round++) {
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = random_below(4) ? random_below(UINT64_MAX) : 0;
        assert_false(glibc_find_block(wide, words) || glibc_find_arena(wide, heap, words) ||
                     glibc_find_stack(wide, heap, words).end);
    }
}

TEST(a_region_that_grows_at_either_end_is_the_same_region)
{
    AUTO_REGION_MAP struct region_map before = {0};
    AUTO_REGION_MAP struct region_map after = {0};
    AUTO_BUFFER struct buffer text = {0};
    parse(&before, "10000-11000 rw-p 0 0:0 0\n11000-20000 ---p 0 0:0 0\n30000-31000 r--p 0 0:1 5 "
                   "/a\n48000-50000 rw-p 0 0:0 0\n");
    parse(&after, "10000-14000 rw-p 0 0:0 0\n14000-20000 ---p 0 0:0 0\n30000-31000 r--p 0 0:1 6 "
                  "/b\n40000-50000 rw-p 0 0:0 0\n");
    AUTO_VEC change_list changes = regions_compare(&before, &after);
    vec_each (change, &changes)
        buffer_printf(&text, "%c%x ", "AWGS"[change->kind], (unsigned)change -> region -> start);
    assert_string_equal(buffer_text(&text), "G40000 G10000 W30000 A30000 S14000 ");
}

TEST(a_hole_in_a_mapping_is_only_as_large_as_it_is)
{
    AUTO_REGION_MAP struct region_map whole = {0};
    AUTO_REGION_MAP struct region_map split = {0};
    parse(&whole, "10000-90000 rw-p 0 0:0 0\nf0000-f1000 r--p 0 0:1 5 /\u65e5\n");
    parse(&split,
          "10000-40000 rw-p 0 0:0 0\n41000-90000 rw-p 0 0:0 0\nf0000-f1000 r--p 0 0:1 6 /\u4e2d\n");
    AUTO_VEC change_list changes = regions_compare(&whole, &split);
    assert_int_equal(changes.count, 3);
    assert_true(changes.items[0].kind == CHANGE_SHRANK && changes.items[0].magnitude == 0x1000 &&
                changes.items[0].start == 0x10000 && changes.items[0].end == 0x90000);
}

TEST(a_stack_without_bounds_ends_where_something_else_is_known)
{
    AUTO_REGION_MAP struct region_map map = {0};
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(region_evidence_free) struct region_evidence evidence = {1, narrow};
    parse(&map, "ff000-100000 ---p 0 0:0 0\n100000-900000 rw-p 0 0:0 0\n"
                "a00000-a10000 rw-p 0 0:0 0\nVmFlags: gd\na10000-a20000 rw-p 0 0:0 0 [stack]\n");
    vec_push(&evidence.parts,
             (struct region_part){0x200000, 0x900000, REGION_LARGE_BLOCK, 0, "block"});
    vec_push(&evidence.threads, (struct thread_stack){1, "main"});
    vec_push(&evidence.threads, (struct thread_stack){2, "a", 0x1ff000});
    regions_classify(&map, &evidence);
    assert_string_equal(
        describe(&text, &map),
        "guard: thread 2 (a)\nmalloc-large: block; also holds the stack of thread 2 (a)\n"
        "stack: thread 1 (main)\nstack: thread 1 (main)\n");
}

static void save(struct buffer *out, const struct region_map *map)
{
    AUTO_FREE struct region_scan *scan =
        NEW(struct region_scan, .map = *map, .summary = regions_summarize(map, ""));
    regions_write_json(out, scan, &(struct region_style){.by_size = random_below(2)});
}

TEST(changes_add_up_to_the_difference_also_from_a_saved_report)
{
    for (int round = 0; round < 1000; round++) {
        AUTO_REGION_MAP struct region_map before = {0};
        AUTO_REGION_MAP struct region_map after = {0};
        AUTO_BUFFER struct buffer text = {0};
        struct region_baseline saved = {0};
        make_up(&before);
        make_up(&after);
        save(&text, &before);
        assert_true(region_baseline_read(&saved, &text, &(struct error){0}));
        assert_int_equal(regions_compare(&saved.map, &before).count, 0);

        struct memory_use sum = regions_summarize(&before, "").total.use;
        AUTO_VEC change_list changes = regions_compare(&saved.map, &after);
        vec_each (change, &changes)
            memory_use_add(&sum, &change->difference);
        const struct memory_use whole = regions_summarize(&after, "").total.use;
        assert_memory_equal(&sum, &whole, sizeof sum);
        region_map_free(&saved.map);
    }
}

TEST(a_mangled_report_is_refused_or_sound)
{
    AUTO_REGION_MAP struct region_map map = {0};
    AUTO_BUFFER struct buffer good = {0};
    AUTO_BUFFER struct buffer text = {0};
    classify(&map, 0x2400);
    save(&good, &map);
    for (int round = 0; round < 1000; round++) {
        struct region_baseline saved = {0};
        struct error error = {0};
        uint64_t end = 0;
        mangle(&text, good.data, good.size);
        if (region_baseline_read(&saved, &text, &error)) {
            vec_each (region, &saved.map.regions) {
                assert_true(region->start >= end && region->end > region->start);
                end = region->end;
            }
        }
        assert_true(end || *error.text);
        region_map_free(&saved.map);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_region_gets_its_type),
        cmocka_unit_test(a_bss_merged_with_more_is_not_called_bss),
        cmocka_unit_test(claims_may_share_a_region_or_span_several),
        cmocka_unit_test(parts_stay_inside_their_region_and_apart),
        cmocka_unit_test(glibcs_headers_are_believed_only_if_whole),
        cmocka_unit_test(a_region_that_grows_at_either_end_is_the_same_region),
        cmocka_unit_test(a_hole_in_a_mapping_is_only_as_large_as_it_is),
        cmocka_unit_test(a_stack_without_bounds_ends_where_something_else_is_known),
        cmocka_unit_test(changes_add_up_to_the_difference_also_from_a_saved_report),
        cmocka_unit_test(a_mangled_report_is_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
