#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#include "libcore/base/clock.h"
#include "libcore/base/histogram.h"
#include "libcore/base/intern.h"
#include "libcore/base/parse.h"
#include "libcore/base/path.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/base/time_budget.h"
#include "libcore/base/varint.h"

TEST(min_and_max_evaluate_once)
{
    int count = 0;
    assert_int_equal(MIN(++count, 5), 1);
    assert_int_equal(CLAMP(++count, 0, 9), 2);
    assert_int_equal(COMPARE(++count, 3), 0);
    assert_int_equal(count, 3);
}

TEST(map_agrees_with_an_array)
{
    enum { KEYS = 300 };
    AUTO_MAP struct map map = {0};
    uint64_t expected[KEYS] = {0};
    for (uint64_t step = 1; step < 20000; step++) {
        const uint64_t key = random_below(KEYS), other = random_below(KEYS);
        expected[key] = random_below(2) ? step : 0;
        if (expected[key])
            map_put(&map, key)->number = step;
        else
            map_remove(&map, key);
        const union map_value *found = map_find(&map, other);
        assert_int_equal(found ? found->number : 0, expected[other]);
    }
}

TEST(equal_texts_are_interned_once)
{
    CLEANUP(intern_free) struct intern_pool pool = {0};
    char text[] = "one";
    const char *first = intern_text(&pool, text);
    assert_ptr_not_equal(intern_text(&pool, "two"), first);
    assert_ptr_equal(intern_text(&pool, "one"), first);
    assert_int_equal(pool.entries.count, 2);
}

TEST(active_text_is_escaped)
{
    static const char *const cases[][2] = {
        {"a\033[2Jb\a", "a\\x1b[2Jb\\x07"},
        {"line\nbreak\t\\", "line\\nbreak\\t\\\\"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xff\xe4\xb8", "\\xff\\xe4\\xb8"},
        {"\xc0\xaf\xed\xa0\x80", "\\xc0\\xaf\\xed\\xa0\\x80"},
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"},
        {"漢e\xcc\x81", "漢e\xcc\x81"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        text_escape(&out, cases[i][0]);
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
    assert_int_equal(text_width("漢e\xcc\x81😀"), 5);
}

TEST(fitted_text_never_overflows_or_holds_a_control)
{
    static const char sample[] = "a漢字\033e\xcc\x81😀\n/path/\xc2\x9b";
    AUTO_BUFFER struct buffer input = {0};
    for (int round = 0; round < 5000; round++) {
        AUTO_BUFFER struct buffer out = {0};
        const size_t cells = random_below(30);
        mangle(&input, sample, sizeof sample - 1);
        assert_true(text_fit(&out, input.data, cells, round % 2 ? CUT_END : CUT_START) <= cells);
        uint32_t point = 0;
        for (const char *next = buffer_text(&out); *next;) {
            const size_t length = utf8_decode(next, &point);
            assert_true(length && !text_is_control(point));
            next += length;
        }
    }
}

TEST(durations_parse)
{
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"5", 5 * SECOND_NS},
        {"0.5", SECOND_NS / 2},
        {"500ms", SECOND_NS / 2},
        {"2m", 120 * SECOND_NS},
        {".25h", 900 * SECOND_NS},
        {"", -1},
        {"-1", -1},
        {"1e3", -1},
        {"1.2.3", -1},
        {".", -1},
        {"nan", -1},
        {"99999999999999999999", -1},
        {"9000h", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ns = 0;
        assert_int_equal(parse_duration(cases[i].text, SECOND_NS, &ns) ? ns : -1, cases[i].ns);
    }
}

TEST(paths_resolve_only_what_is_certain)
{
    static const char *const cases[][3] = {
        {"/a/b", "c", "/a/b/c"},
        {"/a/b", "./c//d/", "/a/b/c/d"},
        {"/a/b", "../../../c", "/c"},
        {"/a", "link/../c", "/a/link/../c"},
        {"/", ".", "/"},
        {"", "//x", "/x"},
        {".../b", "../c", ".../b/../c"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer path = {0};
        buffer_add_text(&path, cases[i][0]);
        path_append(&path, cases[i][1]);
        assert_string_equal(buffer_text(&path), cases[i][2]);
    }
}

TEST(a_value_lies_in_its_bucket)
{
    for (int round = 0; round < 20000; round++) {
        const uint64_t value =
            random_below(UINT64_C(1) << (1 + random_below(HISTOGRAM_VALUE_BITS)));
        const unsigned bucket = histogram_bucket(value);
        assert_in_range(value, histogram_bucket_floor(bucket),
                        histogram_bucket_floor(bucket + 1) - 1);
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

TEST(percentiles_are_within_a_sixteenth)
{
    struct histogram histogram = {0};
    for (uint64_t value = 1; value <= 100000; value++)
        histogram.buckets[histogram_bucket(value)]++;
    assert_in_range(histogram_percentile(&histogram, 50), 50000 * 15 / 16, 50000 * 17 / 16);
    assert_in_range(histogram_percentile(&histogram, 99), 99000 * 15 / 16, 99000 * 17 / 16);
}

TEST(varints_round_trip_and_notice_a_cut)
{
    for (unsigned bits = 0; bits < 64; bits++) {
        AUTO_BUFFER struct buffer out = {0};
        varint_add(&out, UINT64_MAX >> bits);
        struct bytes whole = bytes_of(out.data, out.size), cut = bytes_of(out.data, out.size - 1);
        assert_int_equal(varint_take(&whole), UINT64_MAX >> bits);
        varint_take(&cut);
        assert_true(!whole.damaged && cut.damaged);
    }
}

TEST(a_byte_is_escaped_wherever_it_stands)
{
    for (unsigned byte = 1; byte < 256; byte++) {
        for (size_t at = 0; at < 20; at++) {
            char text[] = "twenty plain letters";
            text[at] = (char)byte;
            const bool is_plain = byte >= ' ' && byte <= '~' && byte != '\\';
            assert_int_equal(text_width(text) == strlen(text), is_plain);
        }
    }
}

TEST(numbers_are_written_as_printf_writes_them)
{
    for (int round = 0; round < 5000; round++) {
        AUTO_BUFFER struct buffer ours = {0};
        AUTO_BUFFER struct buffer theirs = {0};
        const uint64_t number = round ? random_below(UINT64_MAX) >> random_below(64) : UINT64_MAX;
        const int digits = 1 + (int)random_below(12);
        buffer_add_unsigned(&ours, number, digits);
        buffer_add_hex(&ours, number, digits);
        buffer_printf(&theirs, "%0*llu%0*llx", digits, (unsigned long long)number, digits,
                      (unsigned long long)number);
        assert_string_equal(buffer_text(&ours), buffer_text(&theirs));
    }
}

TEST(an_error_takes_a_shortage_in_errno_for_its_cause)
{
    static const struct {
        int reason;
        enum error_kind kind;
        const char *words;
    } cases[] = {
        {EMFILE, ERROR_SHORTAGE, "ulimit -n"},     {ENFILE, ERROR_SHORTAGE, "fs.file-max"},
        {ENOMEM, ERROR_SHORTAGE, "out of memory"}, {EAGAIN, ERROR_GONE, "it has gone"},
        {ENOENT, ERROR_GONE, "it has gone"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        errno = cases[i].reason;
        error_set(&error, ERROR_GONE, "it has gone");
        assert_int_equal(error.kind, cases[i].kind);
        assert_non_null(strstr(error.text, cases[i].words));
        assert_null(shortage_noted());
    }
}

TEST(a_scope_sees_only_its_own_shortages)
{
    shortage_note(ENFILE);
    {
        SHORTAGE_SCOPE(scope);
        assert_null(shortage_noted());
        shortage_note(EMFILE);
        shortage_note(ENOMEM);
        assert_int_equal(scope.reason, EMFILE);
        assert_non_null(strstr(shortage_noted()->text, "ulimit -n"));
    }
    assert_non_null(strstr(shortage_noted()->text, "fs.file-max"));
    shortage_clear();
    assert_null(shortage_noted());
}

/* In a child, so that the note does not reach the other tests. */
TEST(the_first_shortage_replaces_every_later_error)
{
    int status;
    const pid_t child = fork();
    if (child == 0) {
        struct error error;
        shortage_note(EACCES);
        shortage_note(ENFILE);
        shortage_note(ENOMEM);
        errno = EPERM;
        error_set(&error, ERROR_DENIED, "run with sudo");
        _exit(error.kind != ERROR_SHORTAGE || !strstr(error.text, "fs.file-max"));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_helper_is_said_to_have_ended_as_it_did)
{
    static const struct {
        int signal, status;
        const char *words;
    } cases[] = {
        {.signal = SIGKILL, .words = "it was killed by SIGKILL"},
        {.status = SHORTAGE_HELPER_STATUS, .words = "it ran out of memory"},
        {.words = "it ended unexpectedly"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        const pid_t child = fork();
        if (child == 0) {
            raise(cases[i].signal);
            _exit(cases[i].status);
        }
        waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);
        assert_false(shortage_fail_helper("it", child, &error));
        assert_non_null(strstr(error.text, cases[i].words));
        assert_int_equal(waitpid(child, NULL, 0), child);
    }
}

static void time_off_the_cpu_is_not_charged_to_a_cpu_budget(UNUSED void **state)
{
    struct time_budget wall = {.burst_ns = 20 * MILLISECOND_NS};
    struct time_budget cpu = {.burst_ns = 20 * MILLISECOND_NS, .is_cpu_time = true};
    assert_true(time_budget_begin(&wall) && time_budget_begin(&cpu));
    usleep(30000);
    time_budget_end(&wall);
    time_budget_end(&cpu);
    assert_false(time_budget_begin(&wall));
    assert_true(time_budget_begin(&cpu));

    const int64_t until_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + 30 * MILLISECOND_NS;
    while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
        continue;
    time_budget_end(&cpu);
    assert_false(time_budget_begin(&cpu));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(min_and_max_evaluate_once),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(equal_texts_are_interned_once),
        cmocka_unit_test(active_text_is_escaped),
        cmocka_unit_test(fitted_text_never_overflows_or_holds_a_control),
        cmocka_unit_test(durations_parse),
        cmocka_unit_test(paths_resolve_only_what_is_certain),
        cmocka_unit_test(a_value_lies_in_its_bucket),
        cmocka_unit_test(percentiles_are_within_a_sixteenth),
        cmocka_unit_test(varints_round_trip_and_notice_a_cut),
        cmocka_unit_test(a_byte_is_escaped_wherever_it_stands),
        cmocka_unit_test(numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(an_error_takes_a_shortage_in_errno_for_its_cause),
        cmocka_unit_test(a_scope_sees_only_its_own_shortages),
        cmocka_unit_test(the_first_shortage_replaces_every_later_error),
        cmocka_unit_test(a_helper_is_said_to_have_ended_as_it_did),
        cmocka_unit_test(time_off_the_cpu_is_not_charged_to_a_cpu_budget),
    };
    setlocale(LC_CTYPE, "C.UTF-8");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
