#include "tools/ptop/batch.h"

#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/instruments/tasks/report/system.h"
#include "libcore/instruments/waits/report/why.h"
#include "libcore/report/csv.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

struct printer {
    struct run *run;
    struct monitor *monitor;
    const struct batch *batch;
    struct list_scope *scope;
    struct list_style style;
    int64_t printed;
    bool awaits_rows; /* the refresh has come, and the rows to be printed are being completed */
    bool done;
    bool told_of_unread, told_of_uncertain;
};

static void write_json(struct buffer *out, const struct machine *machine,
                       const struct column_list *columns, const struct listing *listing)
{
    json_open(out, NULL, '{');
    json_value(out, "time", value_unsigned(machine_value(machine, SYSTEM_TIME_NS)));
    system_write_json(out, "system", machine);
    json_listing(out, "processes", columns, listing);
    json_end_line(out);
}

/* Adds the io_uncertain column if a row needs it, except in CSV, whose titles come only once. */
static struct column_list columns_for(struct printer *printer, const struct listing *listing)
{
    const struct column *mark = schema_column(&process_schema, "io_uncertain");
    struct column_list columns = printer->style.columns;
    size_t place = columns.count;
    while (place && !(columns.items[place - 1]->needs & NEED_IO))
        place--;
    if (!place || column_list_index(&columns, mark) < columns.count ||
        !vec_any(line, &listing->lines, task_io_is_uncertain(line->row->data)))
        return columns;
    if (printer->batch->format != BATCH_CSV) {
        column_list_insert(&columns, place, mark);
    } else if (!printer->told_of_uncertain) {
        run_notice("READ or WRITE may include children's in some rows; the column io_uncertain "
                   "marks them");
        printer->told_of_uncertain = true;
    }
    return columns;
}

/* JSON and CSV have no header to say why a refresh is partial, so a notice says it, once. */
static void tell_of_unread(struct printer *printer)
{
    const struct machine *machine = &printer->monitor->machine;
    const bool is_unread = machine_value(machine, SYSTEM_PARTIAL) & PARTIAL_UNREAD;
    if (is_unread && !printer->told_of_unread && printer->batch->format != BATCH_TEXT) {
        AUTO_BUFFER struct buffer reasons = {0};
        system_describe(&reasons, &(struct system_row){.machine = machine}, HEADER_PARTIAL);
        run_notice("this refresh is partial: %s", buffer_text(&reasons));
    }
    printer->told_of_unread = is_unread;
}

static void write_listing(struct printer *printer, const struct listing *listing)
{
    struct buffer *out = &printer->run->out;
    const struct machine *machine = &printer->monitor->machine;
    const struct column_list chosen = columns_for(printer, listing), *columns = &chosen;
    if (printer->batch->format == BATCH_JSON) {
        write_json(out, machine, columns, listing);
    } else if (printer->batch->format == BATCH_CSV) {
        if (printer->printed == 0)
            csv_write_titles(out, "time", columns);
        csv_write_listing(out, (int64_t)machine_value(machine, SYSTEM_TIME_NS), columns, listing);
    } else {
        buffer_add_text(out, printer->printed ? "\n" : "");
        system_write_text(out, machine);
        buffer_add_char(out, '\n');
        layout_write_table(out, columns, listing, run_width(printer->run));
    }
}

/* Has the scanner read for these rows what it leaves out for the rest. */
static void complete_rows(struct monitor *monitor, const struct listing *listing)
{
    struct scan_request *request = &monitor->request;
    request->visible_count = 0;
    vec_each (line, &listing->lines)
        request->visible[request->visible_count++] = task_process(line->row->data)->id.pid;
    monitor_touch_up(monitor);
}

static void explain_recording(const struct printer *printer)
{
    const struct machine *machine = &printer->monitor->machine;
    if (printer->style.threads && !machine_has_threads(machine))
        run_notice("threads were not recorded, so these are processes; record with -H");
    if (machine->is_filtered && list_scope_is_limited(printer->scope))
        run_notice("the recording holds only the processes that its own -p or -u chose");
}

static void print_refresh(struct printer *printer)
{
    const struct list_style *style = &printer->style;
    struct monitor *monitor = printer->monitor;
    const bool pids_ended =
        !list_scope_follow(printer->scope, &monitor->machine) && !monitor->replay_path;
    AUTO_TABLE struct table table = {0};
    AUTO_LISTING struct listing listing = {0};
    CLEANUP(list_totals_free) struct list_totals totals = {0};
    process_list_fill(&table, &totals, &monitor->machine, style, printer->scope);
    table_query(
        &table,
        &(struct query){.sort = {style->sort[0], style->sort[1]}, .folds = &(struct map){0}},
        &listing);
    listing.is_tree &= !style->grouping;
    if (printer->batch->rows)
        listing.lines.count = MIN(listing.lines.count, (size_t)printer->batch->rows);
    printer->awaits_rows = !printer->awaits_rows &&
                           monitor->request.needs & ~monitor->request.needs_of_all & NEEDS_WALK;
    if (printer->awaits_rows) {
        complete_rows(monitor, &listing);
        return;
    }
    monitor->request.visible_count = 0;
    if (printer->batch->format != BATCH_SILENT) {
        write_listing(printer, &listing);
        run_flush(printer->run);
    }
    if (!monitor->replay_path)
        tell_of_unread(printer);
    if (monitor->replay_path && !printer->printed)
        explain_recording(printer);
    printer->done = ++printer->printed == printer->batch->refreshes || pids_ended;
}

static void on_change(void *listener, enum monitor_change change)
{
    struct printer *printer = listener;
    const struct monitor *monitor = printer->monitor;
    if (printer->done)
        return;
    if (change == (printer->awaits_rows ? MONITOR_TOUCHED_UP : MONITOR_REFRESHED) &&
        !machine_value(&monitor->machine, SYSTEM_PRIMING)) {
        print_refresh(printer);
    } else if (change == MONITOR_FAILURE) {
        printer->done = monitor->replay_path || printer->batch->format == BATCH_SILENT;
        if (!printer->done)
            run_notice("%s", monitor->failure.text);
    }
    if (printer->done)
        loop_quit(monitor->loop);
}

bool batch_print(struct run *run, struct monitor *monitor, const struct settings *settings,
                 struct list_scope *scope, const struct batch *batch)
{
    struct printer printer = {
        .run = run, .monitor = monitor, .batch = batch, .scope = scope, .style = settings->style};
    if (batch->format != BATCH_TEXT && !batch->has_chosen_columns)
        printer.style.columns = process_json_columns();
    monitor->request.needs = list_style_needs(&printer.style);
    const bool shows_few =
        batch->rows && batch->rows <= MAX_VISIBLE && !monitor->record_path && !monitor->replay_path;
    monitor->request.needs_of_all =
        list_style_needs_of_all(&printer.style) | (shows_few ? 0 : monitor->request.needs);
    monitor->request.all_visible = batch->format != BATCH_SILENT;
    monitor->tell = on_change;
    monitor->listener = &printer;
    const bool started = monitor_start(monitor, &run->error);
    if (started && monitor->recording && recording_is_waiting(monitor->recording))
        run_notice("%s does not open yet, so the recording is kept in memory until it does",
                   monitor->record_path);
    if (started)
        loop_run(run->loop);
    monitor->tell = NULL;
    return started;
}

struct explainer {
    struct run *run;
    bool json;
};

static void print_analysis(void *owner, void *result)
{
    const struct explainer *explainer = owner;
    const struct wait_analysis *analysis = result;
    explainer->run->error = analysis->error;
    if (!analysis->error.kind)
        (explainer->json ? why_write_json : why_write_text)(&explainer->run->out, analysis);
    wait_analysis_free(result);
    loop_quit(explainer->run->loop);
}

bool batch_explain(struct run *run, const struct process_label *process, bool json)
{
    struct explainer explainer = {.run = run, .json = json};
    return run_job(run, wait_analyzer_start(run->loop, process, print_analysis, &explainer));
}
