/* Snapshots, the rates that follow from them, the history and the recording format. */

#include "tests/unit/unit.h"

#include "libcore/base/clock.h"
#include "libcore/instruments/tasks/history.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/instruments/tasks/report/process_list.h"
#include "libcore/instruments/tasks/report/system.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/record/event_records.h"
#include "libcore/report/json.h"

#define AUTO_MACHINE CLEANUP(machine_free)
enum { TICKS_PER_SECOND = 100 };

static void add_system(struct buffer *out, uint64_t second)
{
    snapshot_begin(out, ENTRY_SYSTEM, 0, 0);
    snapshot_number(out, SYSTEM_UPTIME_NS, second * SECOND_NS);
    snapshot_number(out, SYSTEM_TICK_NS, SECOND_NS / TICKS_PER_SECOND);
    snapshot_end(out);
}

static void add_cpu(struct buffer *out, uint64_t id, uint64_t user, uint64_t idle, uint64_t iowait)
{
    snapshot_begin(out, ENTRY_CPU, id, 0);
    snapshot_number(out, CPU_USER, user);
    snapshot_number(out, CPU_IDLE, idle);
    snapshot_number(out, CPU_IOWAIT, iowait);
    snapshot_end(out);
}

static void add_field(struct buffer *out, uint64_t pid, uint64_t born_second, enum task_field field,
                      uint64_t value)
{
    snapshot_begin(out, ENTRY_PROCESS, pid, born_second * TICKS_PER_SECOND);
    snapshot_number(out, field, value);
    snapshot_end(out);
}

static void apply(struct machine *machine, struct buffer *snapshot)
{
    assert_true(machine_apply(machine, snapshot->data, snapshot->size));
    snapshot->size = 0;
}

static const struct task *process(const struct machine *machine, uint64_t pid)
{
    return map_get(&machine->tasks, task_key(pid, false));
}

/* -1 for unknown. */
static int cpu_of(const struct machine *machine, uint64_t pid)
{
    double percent;
    return task_cpu_percent(process(machine, pid), &percent) ? (int)(percent + 0.01) : -1;
}

TEST(cpu_use_is_real_or_unknown)
{
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    add_system(&out, 100);
    for (uint64_t pid = 1; pid <= 3; pid++)
        add_field(&out, pid, 5, TASK_CPU_NS, 50 * SECOND_NS);
    apply(&machine, &out);
    assert_int_equal(cpu_of(&machine, 1), -1);

    add_system(&out, 102);
    add_field(&out, 1, 5, TASK_CPU_NS, 53 * SECOND_NS);
    add_field(&out, 3, 101, TASK_CPU_NS, SECOND_NS / 2); /* its pid was reused */
    add_field(&out, 4, 5, TASK_CPU_NS, 9 * SECOND_NS);   /* old, but seen only now */
    apply(&machine, &out);
    assert_int_equal(cpu_of(&machine, 1), 150);
    assert_int_equal(cpu_of(&machine, 2), 0);
    assert_int_equal(cpu_of(&machine, 3), 25);
    assert_int_equal(cpu_of(&machine, 4), -1);

    add_field(&out, 1, 5, TASK_THREADS, 2); /* a touch-up begins no interval */
    apply(&machine, &out);
    assert_int_equal(cpu_of(&machine, 1), 150);
}

TEST(counters_count_in_three_ways)
{
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    static const uint64_t faults[] = {100, 130, 135}, expected[COUNTINGS] = {135, 5, 35};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        add_system(&out, 10 + i);
        add_field(&out, 1, 0, TASK_MINOR_FAULTS, faults[i]);
        apply(&machine, &out);
    }
    for (enum counting counting = 0; counting < COUNTINGS; counting++) {
        uint64_t value;
        assert_true(task_counter(process(&machine, 1), TASK_MINOR_FAULTS, counting, &value));
        assert_int_equal(value, expected[counting]);
    }
}

TEST(cpus_come_and_go_and_count_backwards)
{
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    add_system(&out, 1);
    add_cpu(&out, 0, 0, 0, 50);
    add_cpu(&out, 1, 0, 0, 0);
    add_cpu(&out, 4, 0, 0, 0);
    add_cpu(&out, 7, 5, 5, 5);
    apply(&machine, &out);
    add_system(&out, 2);
    add_cpu(&out, 0, 25, 75, 40);
    add_cpu(&out, 4, 100, 0, 0);
    add_cpu(&out, 7, 5, 5, 5);
    add_cpu(&out, 8, 900, 900, 0);
    apply(&machine, &out);
    system_write_text(&out, &machine);
    assert_non_null(strstr(buffer_text(&out), "0: 25.0%, 4: 100.0%, 7: -%, 8: -%\n"));
    assert_non_null(strstr(out.data, "62.5% user, 0.0% system, 37.5% idle, 0.0% iowait"));
    assert_null(strstr(out.data, "nan"));
}

TEST(only_steady_growth_is_marked)
{
    static const uint64_t sizes[] = {1, 2, 3, 2, 3, 4, 4, 5, 6, 7};
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        add_system(&out, 1 + i);
        add_field(&out, 1, 0, TASK_RESIDENT_BYTES, sizes[i]);
        apply(&machine, &out);
        assert_int_equal(task_keeps_growing(process(&machine, 1)), i + 1 == COUNT_OF(sizes));
    }
    add_system(&out, 200);
    apply(&machine, &out);
    assert_false(task_keeps_growing(process(&machine, 1)));
}

/* Two processes whose waits are known. */
static void add_pair(struct buffer *out, uint64_t second)
{
    add_system(out, second);
    add_field(out, 1, 0, TASK_WAIT_UNKNOWN, 0);
    add_field(out, 2, 0, TASK_WAIT_UNKNOWN, 0);
}

static void assert_total(struct machine *machine, enum counting counting, const char *key,
                         const char *expected)
{
    const struct list_style style = {.grouping = GROUP_CGROUP, .counting = counting};
    const struct column_list columns = {.items = {schema_column(&process_schema, key)}, .count = 1};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_TABLE struct table table = {0};
    CLEANUP(list_totals_free) struct list_totals totals = {0};
    process_list_fill(&table, &totals, machine, &style, &(struct list_scope){0});
    assert_int_equal(totals.sums.count, 1);
    json_open(&out, NULL, '{');
    json_members(&out, &columns, totals.sums.items[0]);
    assert_string_equal(strchr(buffer_text(&out), ':') + 1, expected);
}

TEST(a_total_is_stuck_as_its_longest_stuck_member_is)
{
    for (uint64_t oldest = 1; oldest <= 2; oldest++) {
        AUTO_MACHINE struct machine machine = {0};
        AUTO_BUFFER struct buffer out = {0};
        add_pair(&out, 10);
        apply(&machine, &out);
        assert_total(&machine, COUNTING_ABSOLUTE, "stuck", "false");
        add_field(&out, oldest, 0, TASK_WAIT_UNKNOWN, 1);
        apply(&machine, &out);
        assert_total(&machine, COUNTING_ABSOLUTE, "stuck", "null");
        for (uint64_t pid = 1; pid <= 2; pid++) {
            add_field(&out, pid, 0, TASK_STUCK_KIND, pid == oldest ? WAIT_MUTEX : WAIT_NFS);
            add_field(&out, pid, 0, TASK_STUCK_SINCE_NS, (pid == oldest ? 3 : 8) * SECOND_NS);
        }
        apply(&machine, &out);
        assert_total(&machine, COUNTING_ABSOLUTE, "stuck", "true");
        assert_total(&machine, COUNTING_ABSOLUTE, "stuck_on", "\"mutex\"");
        assert_total(&machine, COUNTING_ABSOLUTE, "stuck_ns", "7000000000");
    }
}

TEST(a_total_hides_neither_growth_nor_what_is_unknown)
{
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (uint64_t second = 1; second <= 6; second++) {
        add_pair(&out, second);
        add_field(&out, 1, 0, TASK_RESIDENT_BYTES, second);
        add_field(&out, 1, 0, TASK_SWITCHES, 100 * second);
        add_field(&out, 2, 0, TASK_SWITCHES, 10 - second); /* its threads are exiting */
        apply(&machine, &out);
        assert_total(&machine, COUNTING_ABSOLUTE, "growing", second == 6 ? "true" : "false");
    }
    assert_total(&machine, COUNTING_ABSOLUTE, "switches", "604");
    assert_total(&machine, COUNTING_INTERVAL, "switches", "null");
    assert_total(&machine, COUNTING_LAUNCH, "switches", "null");
    assert_total(&machine, COUNTING_ABSOLUTE, "cgroup", "null");
}

static void add_random_refresh(struct buffer *out, uint64_t second, uint64_t changes)
{
    enum { PIDS = 40 };
    add_system(out, second);
    add_cpu(out, 0, second * 30, second * 70, 0);
    while (changes--) {
        const uint64_t pid = 1 + random_below(PIDS), field = random_below(TASK_FIELDS);
        add_field(out, pid, random_below(50) ? 0 : second, field,
                  field == TASK_PPID ? random_below(PIDS) : second * 1000 + random_below(1 << 20));
        if (random_below(20) == 0) {
            snapshot_begin(out, ENTRY_PROCESS_GONE, pid, 0);
            snapshot_end(out);
        }
    }
}

/* All that can be seen of a machine. */
static uint64_t hash_of(struct machine *machine, struct list_style style)
{
    const struct column_list columns = schema_json_columns(&process_schema);
    AUTO_BUFFER struct buffer out = {0};
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    CLEANUP(list_totals_free) struct list_totals totals = {0};
    system_write_json(&out, NULL, machine);
    buffer_add_text(&out, machine->graphs[GRAPH_CPU]);
    for (style.counting = 0; style.counting < COUNTINGS; style.counting++) {
        process_list_fill(&table, &totals, machine, &style, &(struct list_scope){0});
        table_query(&table, &(struct query){0}, &listing);
        assert_int_equal(listing.lines.count, table.rows.count);
        json_listing(&out, NULL, &columns, &listing);
    }
    return hash_bytes(out.data, out.size);
}

TEST(a_tree_has_every_process_once_whatever_the_parents)
{
    AUTO_MACHINE struct machine machine = {0};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_TABLE struct table table = {0};
    for (uint64_t second = 1; second < 200; second++) {
        add_random_refresh(&out, second, 100);
        apply(&machine, &out);
        process_list_fill(&table, &(struct list_totals){0}, &machine,
                          &(struct list_style){.tree = true}, &(struct list_scope){0});
        assert_int_equal(table.rows.count, machine.tasks.count);
        vec_each (row, &table.rows)
            assert_true(row->parent == NO_PARENT || row->parent < (size_t)(row - table.rows.items));
    }
}

TEST(the_past_is_recalled_as_it_was)
{
    enum { REFRESHES = 200 };
    CLEANUP(history_free) struct history history = {0};
    AUTO_MACHINE struct machine present = {0};
    AUTO_MACHINE struct machine past = {0};
    uint64_t hashes[REFRESHES];
    for (uint64_t refresh = 0; refresh < REFRESHES; refresh++) {
        AUTO_BUFFER struct buffer out = {0};
        add_random_refresh(&out, refresh + 1, 30);
        assert_true(history_advance(&history, &present, out.data, out.size));
        hashes[refresh] = hash_of(&present, list_style_default());
    }
    for (uint64_t refresh = 0; refresh < REFRESHES; refresh++) {
        history_recall(&history, refresh, &past);
        assert_int_equal(hash_of(&past, list_style_default()), hashes[refresh]);
    }
}

TEST(the_history_keeps_within_its_limits)
{
    const struct history limits[] = {{.max_age_ns = 600 * SECOND_NS}, {.max_bytes = 3 << 20}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        CLEANUP(history_free) struct history history = limits[i];
        AUTO_MACHINE struct machine present = {0};
        for (uint64_t second = 1; second <= 1000; second++) {
            AUTO_BUFFER struct buffer out = {0};
            add_random_refresh(&out, second, history.max_bytes ? 1000 : 1);
            history_advance(&history, &present, out.data, out.size);
            assert_true(!history.max_bytes || history_size(&history) <= history.max_bytes);
        }
        assert_in_range(history.refreshes - history_oldest(&history), history.max_bytes ? 60 : 600,
                        661);
    }
}

TEST(a_mangled_snapshot_leaves_a_machine_that_can_be_shown)
{
    AUTO_BUFFER struct buffer sound = {0};
    AUTO_BUFFER struct buffer mangled = {0};
    size_t refused = 0;
    add_random_refresh(&sound, 5, 30);
    for (int round = 0; round < 1000; round++) {
        AUTO_MACHINE struct machine machine = {0};
        machine_apply(&machine, sound.data, sound.size);
        mangle(&mangled, sound.data, sound.size);
        AUTO_FREE char *exact = alloc_copy(mangled.data, mangled.size);
        refused += !machine_apply(&machine, exact, mangled.size);
        hash_of(&machine, (struct list_style){.tree = true, .grouping = round % GROUPINGS});
    }
    assert_true(refused > 100);
}

static const char *const payloads[] = {"first", "second record", "third"};

static void write_recording(struct buffer *file)
{
    recording_add_header(file);
    for (size_t i = 0; i <= COUNT_OF(payloads); i++) {
        AUTO_BUFFER struct buffer contents = {0};
        if (i < COUNT_OF(payloads))
            recording_add_record(&contents, EVENT_SNAPSHOT, payloads[i], strlen(payloads[i]));
        else
            recording_add_record(&contents, RECORD_END, NULL, 0);
        recording_add_chunk(file, &contents);
    }
}

/* Asserts that whatever is delivered is right. Returns whether it was whole. */
static bool read_recording(const char *bytes, size_t size, size_t *count, struct error *error)
{
    CLEANUP(recording_parser_free) struct recording_parser parser = {.name = "it"};
    *error = (struct error){0};
    *count = 0;
    for (size_t done = 0; done < size && !error->kind; done += 7) {
        recording_parser_feed(&parser, bytes + done, MIN(size - done, 7));
        for (struct record record;
             recording_parser_next(&parser, &record, error) == PARSED_RECORD;) {
            if (record.kind == RECORD_END)
                continue;
            const char *expected = payloads[(*count)++ % COUNT_OF(payloads)];
            assert_int_equal(record.size, strlen(expected));
            assert_memory_equal(record.bytes, expected, record.size);
        }
    }
    return parser.has_ended && !error->kind;
}

TEST(a_recording_cut_anywhere_opens_up_to_the_cut)
{
    AUTO_BUFFER struct buffer file = {0};
    struct error error;
    size_t count, most = 0;
    write_recording(&file);
    for (size_t size = 0; size <= file.size; size++) {
        assert_int_equal(read_recording(file.data, size, &count, &error), size == file.size);
        assert_true(!error.kind && count >= most);
        most = count;

        AUTO_BUFFER struct buffer zeroed = {0};
        buffer_add(&zeroed, file.data, size);
        buffer_add_repeated(&zeroed, 0, size < file.size ? 200 : 0);
        read_recording(zeroed.data, zeroed.size, &count, &error);
        assert_true(size < 16 || (!error.kind && count >= most));
    }
    assert_int_equal(most, COUNT_OF(payloads));
}

TEST(a_damaged_recording_never_gives_a_wrong_record)
{
    AUTO_BUFFER struct buffer file = {0};
    struct error error;
    size_t count;
    write_recording(&file);
    for (size_t at = 0; at < file.size; at++) {
        file.data[at] ^= 0x41;
        assert_false(read_recording(file.data, file.size, &count, &error));
        assert_int_equal(error.kind, ERROR_FAILED);
        file.data[at] ^= 0x41;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_use_is_real_or_unknown),
        cmocka_unit_test(counters_count_in_three_ways),
        cmocka_unit_test(cpus_come_and_go_and_count_backwards),
        cmocka_unit_test(only_steady_growth_is_marked),
        cmocka_unit_test(a_total_is_stuck_as_its_longest_stuck_member_is),
        cmocka_unit_test(a_total_hides_neither_growth_nor_what_is_unknown),
        cmocka_unit_test(a_tree_has_every_process_once_whatever_the_parents),
        cmocka_unit_test(the_past_is_recalled_as_it_was),
        cmocka_unit_test(the_history_keeps_within_its_limits),
        cmocka_unit_test(a_mangled_snapshot_leaves_a_machine_that_can_be_shown),
        cmocka_unit_test(a_recording_cut_anywhere_opens_up_to_the_cut),
        cmocka_unit_test(a_damaged_recording_never_gives_a_wrong_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
