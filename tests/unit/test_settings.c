#include "tests/unit/unit.h"

#include "tools/ptop/settings.h"

/* What the settings are after reading a text over the defaults. */
static bool parse(const char *text, size_t size, struct buffer *out, struct error *error)
{
    AUTO_BUFFER struct buffer copy = {0};
    struct settings settings = settings_default();
    buffer_add(&copy, text, size);
    const bool valid = settings_parse(&settings, &copy, error);
    out->size = 0;
    settings_write(&settings, out);
    buffer_text(out);
    return valid;
}

TEST(typed_files_read_like_clean_ones)
{
    static const char clean[] = "columns = pid,name\nsort = -name\ntree = yes\n";
    static const char *const typed[] = {
        "\ufeffcolumns = pid,name\r\nsort = -name\r\ntree = yes\r\n",
        "\n\n  Columns\t=  PID , name  \n# a note\nsort=-name # why\n\ntree\xc2\xa0= TRUE",
        "columns = 'pid name'\rsort = \"-name\"\rtree = on\r",
    };
    AUTO_BUFFER struct buffer expected = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct error error;
    assert_true(parse(clean, sizeof clean - 1, &expected, &error));
    assert_non_null(strstr(expected.data, "columns = pid,name\nsort = -name\n"));
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        assert_true(parse(typed[i], strlen(typed[i]), &out, &error));
        assert_string_equal(out.data, expected.data);
    }
}

TEST(a_bad_line_is_named_and_costs_no_other)
{
    static const char text[] = "tree = yes\ngroup = colour\ninterval = 3\n";
    AUTO_BUFFER struct buffer out = {0};
    struct error error;
    assert_false(parse(text, sizeof text - 1, &out, &error));
    assert_string_equal(error.text, "line 2: 'colour' is not one of none, name, user, cgroup");
    assert_true(strstr(out.data, "tree = yes") && strstr(out.data, "interval = 3000ms"));
}

TEST(whatever_is_read_can_be_saved_and_read_again)
{
    AUTO_BUFFER struct buffer sound = {0};
    AUTO_BUFFER struct buffer mangled = {0};
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    struct error error;
    parse("", 0, &sound, &error);
    for (int round = 0; round < 2000; round++) {
        mangle(&mangled, sound.data, sound.size);
        parse(mangled.data, mangled.size, &first, &error);
        assert_true(parse(first.data, first.size, &second, &error));
        assert_string_equal(first.data, second.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_files_read_like_clean_ones),
        cmocka_unit_test(a_bad_line_is_named_and_costs_no_other),
        cmocka_unit_test(whatever_is_read_can_be_saved_and_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
