#include <locale.h>

#include "tests/unit/unit.h"

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/report/csv.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

struct item {
    const char *name;
    int64_t size; /* unknown if negative */
};

#define ROW_TYPE struct item
GETTER(get_name, value_text(row->name))
GETTER(get_size, value_if(row->size >= 0, value_integer(row->size)))

static const struct column columns[] = {
    {"name", "NAME", "", get_name, UNIT_TEXT, 6, 0, COLUMN_TREE | COLUMN_STRETCH},
    {"size", "SIZE", "", get_size, UNIT_COUNT, 4, 1},
};
static const struct schema schema = SCHEMA(columns);

static const struct item items[] = {
    {"root", 1}, {"small", 2}, {"big", 9}, {"leaf", -1}, {"other", 5}};

static void assert_listing(struct query query, const char *expected)
{
    static const uint32_t parents[] = {NO_PARENT, 0, 0, 1, NO_PARENT};
    const struct column_list all = schema_text_columns(&schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(items); i++)
        table_add_child(&table, parents[i], &items[i], i, i == 1 ? ROW_FOLDED : 0);
    query.searched = &all;
    table_query(&table, &query, &listing);
    vec_each (line, &listing.lines)
        buffer_printf(&out, "%u%s ", line->depth, ((const struct item *)line->row->data)->name);
    assert_string_equal(buffer_text(&out), expected);
}

TEST(siblings_are_sorted_under_their_parent)
{
    assert_listing((struct query){0}, "0root 1small 2leaf 1big 0other ");
    assert_listing((struct query){.sort = {{&columns[1], true}}},
                   "0other 0root 1big 1small 2leaf ");
}

TEST(a_filter_keeps_relatives_and_opens_the_way)
{
    const struct map *no_choices = &(struct map){0};
    assert_listing((struct query){.folds = no_choices}, "0root 1small 1big 0other ");
    assert_listing((struct query){.folds = no_choices, .filter = "LEAF"}, "0root 1small 2leaf ");
    assert_listing((struct query){.filter = "small"}, "0root 1small 2leaf ");
    assert_listing((struct query){.filter = "nothing"}, "");
}

TEST(unknown_values_sort_last_either_way)
{
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    for (size_t i = 0; i < COUNT_OF(items); i++)
        table_add(&table, &items[i], i, 0);
    for (int descending = 0; descending < 2; descending++) {
        table_query(&table, &(struct query){.sort = {{&columns[1], descending}}}, &listing);
        assert_ptr_equal(listing.lines.items[0].row->data, &items[descending ? 2 : 0]);
        assert_ptr_equal(listing.lines.items[4].row->data, &items[3]);
    }
}

TEST(wide_characters_keep_columns_aligned)
{
    static const char *const names[] = {"漢字漢字漢字漢字", "e\xcc\x81😀", "cut\xe6\xbc", "plain"};
    const struct column_list all = schema_text_columns(&schema);
    for (size_t width = 11; width < 30; width++) {
        AUTO_LAYOUT struct layout layout;
        layout_init(&layout, &all);
        layout_fit(&layout, width, NULL);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            AUTO_BUFFER struct buffer out = {0};
            layout_write_row(&layout, &out, &(struct item){names[i], 7});
            size_t backslashes = 0;
            for (size_t at = 0; at < out.size; at++)
                backslashes += out.data[at] == '\\';
            out.size--;
            assert_int_equal(text_width(buffer_text(&out)) - backslashes, width);
        }
    }
}

TEST(values_read_well)
{
    static const struct {
        int64_t value;
        enum unit unit;
        const char *text;
    } cases[] = {
        {0, UNIT_BYTES, "0"},
        {512, UNIT_BYTES, "512B"},
        {9999 << 10, UNIT_BYTES, "9999K"},
        {10 << 20, UNIT_BYTES, "10.0M"},
        {1023 << 20, UNIT_BYTES, "1.0G"},
        {999, UNIT_DURATION, "999ns"},
        {999600, UNIT_DURATION, "1.00ms"},
        {12345, UNIT_DURATION, "12.3us"},
        {1500, UNIT_SECONDS, "0.000002"},
        {62340 * MILLISECOND_NS, UNIT_CPU_TIME, "1:02.34"},
        {3720 * SECOND_NS, UNIT_CPU_TIME, "1h02m"},
        {90000 * SECOND_NS, UNIT_AGE, "1d01h"},
        {1, UNIT_AGE, "0s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(shown(value_integer(cases[i].value), cases[i].unit).text,
                            cases[i].text);
}

TEST(json_is_exact_and_inert)
{
    AUTO_BUFFER struct buffer out = {0};
    json_object(&out, NULL, &schema, &(struct item){"\"\\\n\033\xc2\x9b漢\xff{", -1});
    assert_string_equal(buffer_text(&out),
                        "{\"name\":\"\\\"\\\\\\n\\u001b\\u009b漢\\udcff{\",\"size\":null}");
}

TEST(csv_is_no_formula)
{
    static const struct item rows[] = {{"=1+1", 1}, {"a,\"b\"\n", -1}, {" @x", 0}};
    const struct column_list all = schema_json_columns(&schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        table_add(&table, &rows[i], i, 0);
    table_query(&table, &(struct query){0}, &listing);
    csv_write_listing(&out, 7, &all, &listing);
    assert_string_equal(buffer_text(&out), "7,'=1+1,1\n7,\"a,\"\"b\"\"\\n\",\n7,' @x,0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siblings_are_sorted_under_their_parent),
        cmocka_unit_test(a_filter_keeps_relatives_and_opens_the_way),
        cmocka_unit_test(unknown_values_sort_last_either_way),
        cmocka_unit_test(wide_characters_keep_columns_aligned),
        cmocka_unit_test(values_read_well),
        cmocka_unit_test(json_is_exact_and_inert),
        cmocka_unit_test(csv_is_no_formula),
    };
    setlocale(LC_CTYPE, "C.UTF-8");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
