/* A whole recording or, since its checksum would stop every change, the records of one chunk. */

#include "libcore/instruments/files/model/file_totals.h"
#include "libcore/instruments/files/report/file_calls.h"
#include "libcore/instruments/files/report/file_summary.h"
#include "libcore/instruments/heap/report/allocations.h"
#include "libcore/instruments/syscalls/report/calls.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/instruments/tasks/report/process_list.h"
#include "libcore/instruments/tasks/report/system.h"
#include "libcore/record/event_records.h"
#include "libcore/report/csv.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"
#include "tests/fuzz/targets.h"

enum { WIDTH = 120 };

struct viewer {
    struct machine machine;
    struct event_reader reader;
    struct call_stats stats;
    struct file_totals totals;
    struct allocations allocations;
    struct buffer out, texts;
    bool is_damaged;
};

static void take_event(void *context, const struct event *event)
{
    struct viewer *viewer = context;
    allocations_take(&viewer->allocations, event);
    if (event->kind == EVENT_SNAPSHOT)
        viewer->is_damaged =
            !machine_apply(&viewer->machine, event->snapshot.bytes, event->snapshot.size);
    if (event->kind == EVENT_TOTALS)
        call_stats_update(&viewer->stats, event->syscall_totals);
    if (event->kind != EVENT_CALL)
        return;
    struct file_row row = {event->call};
    const struct column_list columns = schema_text_columns(&file_call_schema);
    const struct column_list members = schema_json_columns(&file_call_schema);
    AUTO_LAYOUT struct layout layout;
    layout_init(&layout, &columns);
    layout_fit(&layout, WIDTH, NULL);
    file_totals_add(&viewer->totals, event->call);
    file_row_describe(&row, &viewer->texts);
    layout_write_row(&layout, &viewer->out, &row);
    file_row_write_stack(&viewer->out, &row, "\n", WIDTH);
    file_row_write_json(&viewer->out, &members, &row, true);
}

static bool take_record(struct viewer *viewer, const struct record *record)
{
    return event_read(&viewer->reader, record, (struct event_sink){take_event, viewer}) &&
           !viewer->is_damaged;
}

/* The size of the input picks how they are arranged. */
static void show_processes(struct viewer *viewer, size_t choice)
{
    struct list_style style = list_style_default();
    const struct column_list columns = schema_json_columns(&process_schema);
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    CLEANUP(list_totals_free) struct list_totals totals = {0};
    style.tree = choice & 1;
    style.threads = choice & 2;
    style.grouping = choice / 4 % GROUPINGS;
    viewer->machine.counting = choice / 16 % COUNTINGS;
    process_list_fill(&table, &totals, &viewer->machine, &style, &(struct list_scope){0});
    table_query(&table, &(struct query){.sort = {style.sort[0], style.sort[1]}}, &listing);
    system_write_text(&viewer->out, &viewer->machine);
    system_write_json(&viewer->out, "system", &viewer->machine);
    layout_write_table(&viewer->out, &columns, &listing, UNLIMITED_WIDTH);
    json_listing(&viewer->out, "processes", &columns, &listing);
    csv_write_listing(&viewer->out, 0, &columns, &listing);
    machine_write_keyframe(&viewer->machine, &viewer->texts);
}

static void show_calls(struct viewer *viewer)
{
    const struct calls_report report = {&viewer->stats, {calls_default_order()}};
    calls_write_text(&viewer->out, &report, WIDTH);
    calls_write_json(&viewer->out, &report);
    vec_each (row, &viewer->stats.calls)
        call_write_details(&viewer->out, row);
    file_summary_write_text(&viewer->out, &viewer->totals, 0, WIDTH);
    file_summary_write_json(&viewer->out, &viewer->totals, 0);
}

static void show_allocations(struct viewer *viewer, size_t choice)
{
    const struct allocations_report report = {&viewer->allocations, "", choice % MEASURES,
                                              .width = WIDTH};
    allocations_write_summary(&viewer->out, &report);
    allocations_write_stacks(&viewer->out, &report);
    allocations_write_tree(&viewer->out, &report);
    allocations_write_folded(&viewer->out, &report);
    allocations_write_json(&viewer->out, &report);
}

void fuzz_recording(struct buffer *input)
{
    AUTO_FREE struct viewer *viewer = alloc_zeroed(1, sizeof *viewer);
    CLEANUP(recording_parser_free) struct recording_parser parser = {""};
    struct bytes bare = bytes_of(input->data, input->size);
    struct record record;
    allocations_init(&viewer->allocations);
    recording_parser_feed(&parser, input->data, input->size);
    while (recording_parser_next(&parser, &record, &(struct error){0}) == PARSED_RECORD &&
           take_record(viewer, &record))
        continue;
    while (!parser.has_header && recording_take_record(&bare, &record) &&
           take_record(viewer, &record))
        continue;
    show_processes(viewer, input->size);
    show_calls(viewer);
    show_allocations(viewer, input->size);
    fuzz_check_output(&viewer->out);

    allocations_free(&viewer->allocations);
    machine_free(&viewer->machine);
    event_reader_free(&viewer->reader);
    call_stats_free(&viewer->stats);
    file_totals_free(&viewer->totals);
    buffer_free(&viewer->out);
    buffer_free(&viewer->texts);
}
