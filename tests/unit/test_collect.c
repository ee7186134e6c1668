/* The parsers of /proc, on captured text and on mangled copies of it. */

#include "tests/unit/unit.h"

#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/mounts.h"
#include "libcore/linux/sockets/sockets.h"
#include "libcore/process/holders.h"

static const char stat_text[] =
    "42 (a) R 7\n(b) S 1 42 42 0 -1 4194560 100 0 3 0 20 5 0 0 -51 -5 4 0 777 8192000 250 "
    "18446744073709551615 1 1 0 0 0 0 0 0 0 0 0 0 17 3 0 0 0 0 0\n";

static const char smaps_text[] =
    "1000-3000 r-xp 00001000 fe:01 77    /opt/a b\\012c (deleted)\n"
    "Rss:                   8 kB\nPss:                   3 kB\nPss_Dirty:             9 kB\n"
    "Shared_Dirty:          4 kB\nPrivate_Dirty:         4 kB\nFuture_Field:         99 kB\n"
    "SwapPss:               1 kB\nSwap:                 12 kB\nVmFlags: rd ex mr me\n"
    "200000-400000 rw-s 00000000 00:0f 5 /anon_hugepage (deleted)\n"
    "Rss:                   0 kB\nPrivate_Hugetlb:    2048 kB\nVmFlags: rd wr ht\n"
    "500000-501000 rw-p 00000000 00:00 0 \n"
    "500000-503000 rw-p 00000000 00:00 0 \n";

static const char locks_text[] = "1: POSIX  ADVISORY  WRITE 10 fe:00:5 0 9\n"
                                 "2: FLOCK  ADVISORY  WRITE 20 fe:00:6 0 EOF\n"
                                 "2: -> FLOCK  ADVISORY  WRITE 21 fe:00:6 0 EOF\n"
                                 "2:  -> FLOCK  ADVISORY  WRITE 22 fe:00:6 0 EOF\n"
                                 "3: POSIX  ADVISORY  READ 30 fe:00:5 10 19\n"
                                 "3: -> POSIX  ADVISORY  WRITE 31 fe:00:5 10 19\n"
                                 "4: POSIX  ADVISORY  WRITE 40 fe:00:7 0 EOF\n"
                                 "4: -> POSIX  ADVISORY  WRITE 31 fe:00:7 0 EOF\n"
                                 "5: OFDLCK ADVISORY  WRITE -1 fe:00:8 5 5\n"
                                 "5: -> OFDLCK ADVISORY  WRITE -1 fe:00:8 5 5\n";

static const char mounts_text[] = "1 0 254:0 / / rw - ext4 /dev/vda rw\n"
                                  "2 1 0:40 / /mnt rw shared:1 - tmpfs t rw\n"
                                  "3 2 0:41 / /mnt rw - fuse.sshfs host: rw\n"
                                  "4 1 0:42 / /a\\040b rw - nfs4 host:/ rw\n"
                                  "5 1 0:43 / /sys/fs/fuse/connections rw - fusectl fusectl rw\n";

static const char tcp_text[] =
    "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout "
    "inode\n"
    "   0: 0100007F:0050 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 11 "
    "1\n"
    "   1: 00000000000000000000000001000000:0016 00000000000000000000000001000000:D431 01 "
    "00000000:00000000 00:00000000 00000000     0        0 12 1\n";

TEST(stat_survives_any_name)
{
    struct task_stat stat;
    assert_true(proc_parse_stat(stat_text, &stat));
    assert_string_equal(stat.name, "a) R 7\n(b");
    assert_int_equal(stat.state, 'S');
    assert_true(stat.ppid == 1 && stat.priority == -51 && stat.nice == -5 && stat.threads == 4);
    assert_true(stat.id.start_ticks == 777 && stat.cpu_ticks == 25 && stat.last_cpu == 3);
    assert_false(proc_parse_stat("42 (cut) S 1 2", &stat));
}

TEST(positions_parse)
{
    struct task_position position;
    assert_true(proc_parse_position("running\n", &position) && position.running);
    assert_true(proc_parse_position("-1 0x7ffc 0x5620\n", &position));
    assert_true(!position.in_call && position.sp == 0x7ffc && position.pc == 0x5620);
    assert_true(proc_parse_position("202 0x1 0x80 0x2 0x0 0x0 0x6 0x7f 0x8f\n", &position));
    assert_true(position.number == 202 && position.arguments[5] == 6 && position.pc == 0x8f);
    assert_false(proc_parse_position("202 0x1\n", &position));
}

static void parse_maps(struct region_map *map, const char *text, size_t size)
{
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = map};
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = MIN(1 + random_below(100), size - done);
        maps_parser_feed(&parser, text + done, piece);
    }
}

TEST(smaps_parses_in_any_pieces)
{
    for (int round = 0; round < 50; round++) {
        AUTO_REGION_MAP struct region_map map = {0};
        parse_maps(&map, smaps_text, sizeof smaps_text - 1);
        const struct region *regions = map.regions.items;
        assert_int_equal(map.regions.count, 3);
        assert_string_equal(regions[0].path, "/opt/a b\nc");
        assert_true(regions[0].deleted && regions[0].inode == 77 &&
                    regions[0].file_offset == 0x1000);
        assert_memory_equal(
            &regions[0].use,
            (&(struct memory_use){
                .virtual_bytes = 8192, 8192, 8192, 12288, 3072, .shared_bytes = 4096}),
            sizeof(struct memory_use));
        assert_int_equal(regions[0].max_protection, PROTECT_READ | PROTECT_EXECUTE);
        assert_true(regions[1].hugetlb && regions[1].shared && !regions[1].use.resident_bytes);
        assert_int_equal(regions[1].use.hugetlb_bytes, 2 << 20);
        assert_true(regions[2].end == 0x503000 && !regions[2].path);
    }
}

TEST(regions_never_overlap)
{
    AUTO_BUFFER struct buffer text = {0};
    for (int round = 0; round < 3000; round++) {
        AUTO_REGION_MAP struct region_map map = {0};
        uint64_t end = 0;
        mangle(&text, smaps_text, sizeof smaps_text - 1);
        parse_maps(&map, text.data, text.size);
        vec_each (region, &map.regions) {
            assert_true(region->start >= end && region->end > region->start);
            end = region->end;
        }
    }
}

TEST(a_lock_waiter_is_paired_with_its_holder)
{
    struct file_lock lock;
    assert_true(locks_find_blocker(locks_text, 22, 0, &lock) && lock.pid == 20 && !lock.by_process);
    assert_true(locks_find_blocker(locks_text, 31, 7, &lock) && lock.pid == 40 && !lock.guess);
    assert_true(locks_find_blocker(locks_text, 31, 0, &lock) && lock.by_process && lock.guess);
    assert_true(locks_find_blocker(locks_text, 50, 8, &lock) && lock.pid == 0);
    assert_string_equal(lock.extent, " fe:00:8 5 5\n");
    assert_false(locks_find_blocker(locks_text, 10, 0, &lock));
}

TEST(a_path_is_on_its_topmost_mount)
{
    struct mount_point mount;
    assert_true(mounts_find(mounts_text, "/mnt/x", &mount) && mount.minor == 41);
    assert_true(mounts_find(mounts_text, "/mntx", &mount) && mount.minor == 0);
    assert_true(mounts_find(mounts_text, "/a b", &mount));
    assert_string_equal(mount.type, "nfs4");
    assert_false(mounts_find(mounts_text, "pipe:[1]", &mount));
}

TEST(sockets_are_named_by_their_ends)
{
    CLEANUP(sockets_free) struct sockets sockets = {.loaded = true};
    AUTO_FREE char *tcp = alloc_text(tcp_text);
    char local[] = "0000: 00000002 00000000 00010000 0001 01    13 /run/a b\n";
    sockets_parse(&sockets, "tcp", tcp);
    sockets_parse(&sockets, "unix", local);
    assert_string_equal(sockets_describe(&sockets, "socket:[11]"), "tcp 127.0.0.1:80 LISTEN");
    assert_string_equal(sockets_describe(&sockets, "socket:[12]"),
                        "tcp [::1]:22 -> [::1]:54321 ESTABLISHED");
    assert_string_equal(sockets_describe(&sockets, "socket:[13]"), "unix /run/a b");
    assert_null(sockets_describe(&sockets, "pipe:[11]"));

    char full[] =
        "2: 0100007F:0050 0100007F:D431 01 0000A000:00000000 04:00000009 00000000 0 0 14 1\n";
    sockets_parse(&sockets, "tcp", full);
    assert_true(map_find(&sockets.unsent, 14) && !map_find(&sockets.unsent, 11));
}

TEST(the_telling_cgroup_is_chosen)
{
    char unified[] = "0::/system.slice/a.service\n", mixed[] = "4:memory:/job/7\n1:cpu:/\n0::/\n";
    assert_string_equal(cgroup_main_path(unified), "/system.slice/a.service");
    assert_string_equal(cgroup_main_path(mixed), "/job/7");
}

/* Beside what is asserted, a sanitizer sees any read past the end of these exact copies. */
TEST(mangled_text_gives_only_what_it_holds)
{
    const char *const texts[] = {stat_text, locks_text, mounts_text, tcp_text};
    AUTO_BUFFER struct buffer mangled = {0};
    for (size_t round = 0; round < 8000; round++) {
        mangle(&mangled, texts[round % COUNT_OF(texts)], strlen(texts[round % COUNT_OF(texts)]));
        AUTO_FREE char *text = alloc_text(mangled.data);
        CLEANUP(sockets_free) struct sockets sockets = {0};
        struct task_stat stat;
        struct mount_point mount;
        assert_true(!proc_parse_stat(text, &stat) || strstr(text, stat.name));
        assert_true(!mounts_find(text, "/mnt/x", &mount) || strlen(mount.path) <= strlen("/mnt/x"));
        struct file_lock lock;
        assert_true(!locks_find_blocker(text, 22, 0, &lock) || strstr(text, lock.extent));
        sockets_parse(&sockets, "tcp", text);
        map_each (slot, &sockets.descriptions)
            assert_memory_equal(slot->value.pointer, "tcp", 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_survives_any_name),
        cmocka_unit_test(positions_parse),
        cmocka_unit_test(smaps_parses_in_any_pieces),
        cmocka_unit_test(regions_never_overlap),
        cmocka_unit_test(a_lock_waiter_is_paired_with_its_holder),
        cmocka_unit_test(a_path_is_on_its_topmost_mount),
        cmocka_unit_test(sockets_are_named_by_their_ends),
        cmocka_unit_test(the_telling_cgroup_is_chosen),
        cmocka_unit_test(mangled_text_gives_only_what_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
