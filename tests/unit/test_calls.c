/* The syscall table, and decoding, filtering and adding up calls. */

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/files/model/call_decode.h"
#include "libcore/instruments/files/model/call_flags.h"
#include "libcore/instruments/files/model/file_totals.h"
#include "libcore/instruments/files/report/file_calls.h"
#include "libcore/instruments/syscalls/model/call_stats.h"
#include "libcore/instruments/syscalls/model/call_tally.h"
#include "libcore/linux/sockets/endpoints.h"
#include "libcore/process/scope.h"
#include "libcore/session/call_filter.h"
#include "tests/unit/unit.h"

enum { FALLOCATE_32 = 324, FANOTIFY_MARK_32 = 339, FCNTL64_32 = 221, CHOWN16_32 = 182 };

TEST(each_abi_has_its_own_numbers)
{
    need_x86();
    assert_string_equal(syscall_name(syscall_id(5, false)).text, "fstat");
    assert_string_equal(syscall_name(syscall_id(5, true)).text, "open");
    assert_string_equal(syscall_name(syscall_id(452, true)).text, "fchmodat2");
    assert_string_equal(syscall_name(syscall_id(999, false)).text, "syscall_999");
    assert_string_equal(syscall_name((struct syscall_id){200, TABLE_RING}).text, "uring_200");
}

TEST(the_table_is_sorted_and_has_no_unknown_letter)
{
    static const struct syscall calls[] = {
#include "libcore/linux/known_calls.inc"
    };
    for (size_t i = 1; i < COUNT_OF(calls); i++) {
        assert_true(strcmp(calls[i - 1].name, calls[i].name) < 0);
        for (const char *letter = calls[i].signature; *letter; letter++)
            assert_true(call_flags_has(*letter) || strchr("fdptoljhnqmugekbHKaz-", *letter));
    }
}

TEST(operands_follow_signatures)
{
    const struct syscall *rename = syscall_find(syscall_id(SYS_renameat, false));
    const struct syscall *link = syscall_find(syscall_id(SYS_symlinkat, false));
    assert_memory_equal(rename->operands, ((struct operand[]){{0, 1}, {2, 3}}),
                        sizeof rename->operands);
    assert_memory_equal(link->operands, ((struct operand[]){{1, 2}, {NO_ARGUMENT, 0, true}}),
                        sizeof link->operands);
    assert_false(syscall_is_shown(syscall_find(syscall_id(SYS_getpid, false))));
}

static struct call_decoder decoder;

static void assert_details(struct raw_call raw, const char *details, const char *files)
{
    AUTO_BUFFER struct buffer texts = {0};
    struct file_call call;
    struct file_row row = {&call};
    raw.position = raw.position ?: -1;
    call_decode(&decoder, &raw, &call);
    file_row_describe(&row, &texts);
    assert_string_equal(row.details, details);
    assert_string_equal(row.files, files);
}

#define NATIVE(name, ...) .id = {SYS_##name}, .arguments = {__VA_ARGS__}
#define COMPAT(number, ...) .id = {number, TABLE_COMPAT}, .arguments = {__VA_ARGS__}

TEST(arguments_are_decoded)
{
    assert_details((struct raw_call){NATIVE(openat, 3, 0, O_WRONLY | O_SYNC | 1 << 30, 0666),
                                     .result = 4, .paths = {{"/a"}}},
                   "F=4 O_WRONLY|O_SYNC|0x40000000", "/a");
    assert_details((struct raw_call){NATIVE(openat2, 3), .result = -EACCES,
                                     .detail = (uint64_t[]){O_RDWR | O_TMPFILE, 0600},
                                     .detail_size = 16},
                   "EACCES O_RDWR|O_TMPFILE mode=0600", "?");
    assert_details((struct raw_call){NATIVE(write, 1), .result = 5, .position = 12,
                                     .paths = {{"/log", .deleted = true}}},
                   "F=1 B=5 O=7", "/log (deleted)");
    assert_details((struct raw_call){NATIVE(dup3, 3, 7), .result = 7}, "F=3 new=7", "?");
    assert_details((struct raw_call){NATIVE(faccessat, AT_FDCWD, 0, 0), .result = -3000},
                   "errno=3000 F_OK", "?");
    assert_details((struct raw_call){NATIVE(read, 9), .lacks_arguments = true, .result = 2}, "B=2",
                   "?");
    assert_details((struct raw_call){NATIVE(read, 9), .blocked = true}, "BLOCKED F=9", "?");
}

TEST(the_32_bit_abi_splits_and_narrows_its_numbers)
{
    need_x86();
    assert_int_equal(syscall_find(syscall_id(FANOTIFY_MARK_32, true))->operands[0].path, 5);
    const uint32_t lock[] = {F_RDLCK, 1, 1, 7, 0};
    assert_details((struct raw_call){COMPAT(FALLOCATE_32, 3, 1, 5, 1, 9, 0)},
                   "F=3 O=4294967301 L=9 FALLOC_FL_KEEP_SIZE", "?");
    assert_details(
        (struct raw_call){COMPAT(FCNTL64_32, 3, 13), .detail = lock, .detail_size = sizeof lock},
        "F=3 F_SETLK64 F_RDLCK O=4294967297 L=7", "?");
    assert_details((struct raw_call){COMPAT(CHOWN16_32, 0, 0xffff, 4)}, "gid=4", "?");
}

TEST(any_call_with_any_arguments_can_be_decoded)
{
    for (int round = 0; round < 20000; round++) {
        const size_t size = random_below(MAX_DETAIL_SIZE + 1);
        AUTO_FREE char *detail = alloc_bytes(size + 1);
        for (size_t i = 0; i < size; i++)
            detail[i] = (char)random_below(i == 1 ? 1 : 12);
        struct raw_call raw = {.id = {(uint32_t)random_below(520), random_below(CALL_TABLES)},
                               .result = (int64_t)random_below(200) - 100,
                               .detail = detail,
                               .detail_size = size};
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            raw.arguments[i] = random_below(UINT64_MAX) >> random_below(64);
        struct file_call call;
        call_decode(&decoder, &raw, &call);
        assert_true(*call.name && call.fd >= -1 && call.offset >= -1 && call.length >= -1);
        assert_true(raw.result >= 0 || call.bytes == -1);
        assert_int_equal((uint64_t)call.classes & ~call_possible_classes(raw.id), 0);
    }
}

static int64_t classes_of(struct raw_call raw)
{
    struct file_call call;
    call_decode(&decoder, &raw, &call);
    return call.classes;
}

TEST(a_call_is_of_the_class_of_its_files)
{
    const struct call_path socket = {"socket:[1]", .by_descriptor = true};
    const struct call_path file = {"/a", .by_descriptor = true};
    assert_int_equal(classes_of((struct raw_call){NATIVE(read, 0), .paths = {socket}}),
                     CLASS_NETWORK);
    assert_int_equal(classes_of((struct raw_call){NATIVE(newfstatat, 0), .paths = {file}}),
                     CLASS_FILESYS);
    assert_int_equal(classes_of((struct raw_call){NATIVE(sendfile, 0), .paths = {socket, file}}),
                     CLASS_NETWORK | CLASS_FILESYS);
    assert_int_equal(classes_of((struct raw_call){NATIVE(execve, 0), .paths = {{"/a"}}}),
                     CLASS_EXEC | CLASS_FILESYS | CLASS_PATHNAME);
}

TEST(names_are_joined_to_what_is_known_of_their_directory)
{
    AUTO_BUFFER struct buffer out = {0};
    const struct call_path real = {"/a/b"}, given = {"/a/b", .has_links = true}, unknown = {0};
    assert_string_equal(call_path_join(&out, real, (struct given_name){"../c"}, 0).text, "/a/c");
    assert_string_equal(call_path_join(&out, given, (struct given_name){"../c"}, 0).text,
                        "/a/b/../c");
    assert_string_equal(call_path_join(&out, unknown, (struct given_name){"//c/."}, 0).text, "/c");
    assert_string_equal(call_path_join(&out, real, (struct given_name){""}, 0).text, "/a/b");
    assert_string_equal(call_path_join(&out, real, (struct given_name){""}, -ENOENT).text, "");
    assert_null(call_path_join(&out, real, (struct given_name){.unread = true}, 0).text);
    const struct call_path partial = call_path_join(&out, unknown, (struct given_name){"../c"}, 0);
    assert_true(partial.cut);
    assert_string_equal(partial.text, ".../../c");
}

TEST(sockets_and_addresses_read_as_people_write_them)
{
    AUTO_BUFFER struct buffer out = {0};
    const struct sockaddr_un abstract = {AF_UNIX, "\0bus\0x"};
    endpoints_describe(
        &out, &(struct socket_ends){AF_INET6, SOCK_STREAM, IPPROTO_TCP, {80, 0}, {{[15] = 1}}});
    buffer_add_char(&out, '|');
    endpoints_describe(&out, &(struct socket_ends){AF_UNIX, .path_size = 3, true, "/a", 7});
    buffer_add_char(&out, '|');
    assert_true(endpoints_describe_address(&out, &abstract, sizeof(sa_family_t) + 6));
    assert_false(endpoints_describe_address(&out, &(struct sockaddr_in){AF_INET}, 4));
    assert_string_equal(buffer_text(&out), "tcp6 [::1]:80|unix -> /a pid 7|@bus@x");
}

static bool passes(const char *pattern, const char *path)
{
    struct call_filter filter = {0};
    call_filter_add_path(&filter, pattern, "/home/a");
    const bool passed = call_filter_passes(&filter, &(struct file_call){.paths[1].text = path});
    vec_free_all(&filter.paths);
    return passed;
}

TEST(a_path_pattern_is_a_prefix_or_a_glob)
{
    assert_true(passes("/etc", "/etcetera") && passes("/etc/", "/etc") &&
                passes("/etc/", "/etc/x"));
    assert_false(passes("/etc/", "/etcetera") || passes("/etc", NULL) || passes("/", ""));
    assert_true(passes("../b/", "/home/b/c") && passes(".", "/home/a/c") &&
                passes("s/*.c", "/home/a/s/t/u.c"));
    assert_true(passes("*.c", "/x/y.c") && passes("lib?.so", "/x/libc.so") &&
                passes("/x/[1]", "/x/[1]/y"));
    assert_false(passes(".", "/home/ab") || passes("*.c", "/x/y.cc"));
}

TEST(a_long_name_matches_what_the_kernel_keeps_of_it)
{
    assert_true(
        name_pattern_matches(&(struct name_pattern){"a-name-of-twenty-two-c"}, "a-name-of-twent"));
    assert_false(name_pattern_matches(&(struct name_pattern){"sh"}, "ssh"));
    assert_true(name_pattern_matches(&(struct name_pattern){"sh", .partial = true}, "ssh"));
}

TEST(totals_stay_bounded_and_still_add_up)
{
    CLEANUP(file_totals_free) struct file_totals totals = {0};
    AUTO_BUFFER struct buffer path = {0};
    struct file_call call = file_call_unknown;
    const uint64_t count = 5 * (uint64_t)MAX_FILE_TOTALS;
    call.name = "pwrite64";
    call.bytes = call.path_count = 1;
    for (uint64_t i = 0; i < count; i++) {
        path.size = 0;
        buffer_printf(&path, "/%d", i % 10 ? (int)i : -1);
        call.paths[0].text = buffer_text(&path);
        file_totals_add(&totals, &call);
    }
    const struct file_group *files = &totals.groups[BY_FILE];
    uint64_t sum = files->others.written_bytes, most = 0;
    map_each (slot, &files->rows) {
        sum += ((struct file_total *)slot->value.pointer)->written_bytes;
        most = MAX(most, ((struct file_total *)slot->value.pointer)->calls);
    }
    assert_true(files->rows.count <= MAX_FILE_TOTALS);
    assert_int_equal(sum, count);
    assert_int_equal(most, count / 10);
}

static void take_totals(struct call_stats *stats, struct call_tally *tally, int64_t elapsed_ns)
{
    const struct call_totals totals[] = {*call_tally_of(tally, syscall_id(SYS_close, false)),
                                         *call_tally_of(tally, syscall_id(6, true))};
    call_stats_update(
        stats, &(struct syscall_totals){.elapsed_ns = elapsed_ns,
                                        totals,
                                        .total_count = 2,
                                        .usage = {.faults = elapsed_ns, .major_faults = -1}});
}

TEST(a_reset_leaves_only_what_came_after_it)
{
    need_x86();
    CLEANUP(call_tally_free) struct call_tally tally = {0};
    CLEANUP(call_stats_free) struct call_stats stats = {0};
    call_tally_add(&tally, &(struct raw_call){NATIVE(close, 0), .result = -EBADF,
                                              .elapsed_ns = SECOND_NS, .wait_ns = SECOND_NS - 10});
    call_tally_add(&tally, &(struct raw_call){COMPAT(6, 0), .result = -514, .elapsed_ns = -1});
    take_totals(&stats, &tally, 100);
    const struct call_row *row = &stats.calls.items[0];
    assert_true(stats.calls.count == 1 && row->sum.count == 2 && row->timed == 1 &&
                row->errors == 2);
    assert_true(row->sum.cpu_ns == 10 && row->sum.failures[EBADF] == 1 &&
                row->sum.failures[errno_slot(514)] == 1);

    call_stats_reset(&stats);
    assert_int_equal(stats.count, 0);
    call_tally_add(&tally, &(struct raw_call){NATIVE(close, 0), .elapsed_ns = 1000});
    take_totals(&stats, &tally, 130);
    assert_true(row->sum.count == 1 && row->recent_count == 1 && row->errors == 0 &&
                row->sum.wait_ns == 0);
    assert_in_range(row->sum.max_ns, 1000 - 1000 / 16, 1000 + 1000 / 16);
    assert_true(stats.elapsed_ns == 30 && stats.usage.faults == 30 &&
                stats.usage.major_faults == -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_abi_has_its_own_numbers),
        cmocka_unit_test(the_table_is_sorted_and_has_no_unknown_letter),
        cmocka_unit_test(operands_follow_signatures),
        cmocka_unit_test(arguments_are_decoded),
        cmocka_unit_test(the_32_bit_abi_splits_and_narrows_its_numbers),
        cmocka_unit_test(any_call_with_any_arguments_can_be_decoded),
        cmocka_unit_test(a_call_is_of_the_class_of_its_files),
        cmocka_unit_test(names_are_joined_to_what_is_known_of_their_directory),
        cmocka_unit_test(sockets_and_addresses_read_as_people_write_them),
        cmocka_unit_test(a_path_pattern_is_a_prefix_or_a_glob),
        cmocka_unit_test(a_long_name_matches_what_the_kernel_keeps_of_it),
        cmocka_unit_test(totals_stay_bounded_and_still_add_up),
        cmocka_unit_test(a_reset_leaves_only_what_came_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
