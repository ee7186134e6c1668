/* probe's listing, its lines and its aggregations. */

#include <inttypes.h>

#include "libcore/instruments/probe/model/kernel_aggregation.h"
#include "libcore/instruments/probe/probing.h"
#include "libcore/instruments/probe/report/hits.h"
#include "tools/probe/command.h"
#include "tools/probe/hit_pipeline.h"

enum { NAMED_OMISSIONS = 20, FLUSHED_BYTES = 1 << 16 };

static void receive_inlined(struct probe_command *command, struct catalog *catalog)
{
    command->inlined = catalog;
    vec_each (omission, &catalog->set.omissions)
        vec_push(&command->found->set.omissions, *omission);
    if (!command->calls.count && !command->is_live)
        print_omissions(&catalog->set);
    if (command->awaits_inlined)
        loop_quit(command->run->loop);
}

static void receive(void *owner, void *catalog)
{
    struct probe_command *command = owner;
    if (command->found) {
        receive_inlined(command, catalog);
        return;
    }
    command->found = catalog;
    command->run->error = command->found->error;
    loop_quit(command->run->loop);
}

/* A command is launched first, since a fork is safest while there is only one thread. */
bool probe_command_find_probes(struct probe_command *command)
{
    struct run *run = command->run;
    struct catalog_request *request = &command->catalog;
    struct follow *follow = &command->follow;
    const bool is_listing = request->is_listing;
    AUTO_BUFFER struct buffer program = {0};
    if (!open_scope(run, follow, NULL, probe_command_output(command)) ||
        !(is_listing || probing_is_allowed(&run->error)) ||
        (run->line.command && !command_find_program(run->line.command, &program, &run->error)))
        return false;
    request->attaches_everywhere = follow->request.probes.attaches_everywhere;
    request->program = program.size ? alloc_text(buffer_text(&program)) : NULL;
    vec_each (target, &run->targets.items)
        if (!target->launched)
            vec_push(&request->processes.items, target->process);
    struct watch *preparation =
        is_listing ? NULL : loop_timer(run->loop, 0, 0, (struct callback){probing_prepare});
    command->catalog_job = catalog_start(run->loop, request, receive, command);
    const bool is_done = run_ask(run, command->catalog_job);
    loop_cancel(&preparation);
    return is_done && command->found;
}

static void seek_inlined(void *job)
{
    job_ask(job, NULL, 0);
}

bool probe_command_follow(struct probe_command *command, struct pipeline *pipeline)
{
    struct run *run = command->run;
    command->follow.begun = (struct callback){seek_inlined, command->catalog_job};
    const bool succeeded = follow_pipeline(run, pipeline, &command->follow);
    command->awaits_inlined = command->follow.has_begun && !command->inlined && !run->output_closed;
    if (command->awaits_inlined)
        loop_run(run->loop);
    command->awaits_inlined = false;
    if (command->inlined && !command->calls.count && command->is_live)
        print_omissions(&command->inlined->set);
    return succeeded;
}

void print_omissions(const struct probe_set *set)
{
    for (size_t i = 0; i < MIN(set->omissions.count, (size_t)NAMED_OMISSIONS); i++)
        run_notice("%s is left out: %s", set->omissions.items[i].function,
                   set->omissions.items[i].reason);
    if (set->omissions.count > NAMED_OMISSIONS)
        run_notice("so are %zu more, which a report in JSON names",
                   set->omissions.count - NAMED_OMISSIONS);
}

bool probe_command_list(struct probe_command *command)
{
    command->catalog.is_listing = command->catalog.needs_types = true;
    if (!probe_command_find_probes(command))
        return false;
    probes_write(&command->run->out, &command->found->set, command->format == FORMAT_JSON);
    return true;
}

struct printer {
    struct run *run;
    const struct probe_command *command;
    const struct hit_pipeline *hits;
};

static void print_hit(void *context, const struct paired_hit *paired)
{
    const struct printer *printer = context;
    struct buffer *out = &printer->run->out;
    (printer->command->format == FORMAT_JSON ? paired_hit_write_json : paired_hit_write_text)(
        out, &printer->command->fields, paired, &printer->hits->stacks.list);
    if (out->size > FLUSHED_BYTES)
        run_flush(printer->run);
}

static void print_event(void *context, const struct event *event)
{
    const struct printer *printer = context;
    struct run *run = printer->run;
    if (event->kind == EVENT_LOST)
        buffer_printf(&run->out,
                      printer->command->format == FORMAT_JSON ? "{\"lost\":%" PRIu64 "}\n"
                                                              : "[%" PRIu64 " hits lost]\n",
                      event->count);
    if ((event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_END) && run->out.size)
        run_flush(run);
}

static bool is_grouped(const struct probe_command *command)
{
    return command->grouping.keys.count || command->values.count;
}

static void choose_fields(struct probe_command *command)
{
    struct field_list *fields = &command->fields;
    struct error unused;
    if (command->is_live && !is_grouped(command))
        field_list_parse(&command->grouping.keys, "probe", &unused);
    if (!is_grouped(command) && !fields->count) {
        field_list_parse(fields,
                         command->format == FORMAT_JSON
                             ? "time,pid,tid,process,thread,probe,function,point"
                             : "time,process,tid,probe",
                         &unused);
        field_list_parse(fields, "args,retval,errno,elapsed", &unused);
        for (size_t i = 0; i < fields->count; i++)
            fields->items[i].is_usual = true;
    }
    if (command->with_stacks)
        field_list_parse(is_grouped(command) ? &command->grouping.keys : fields, "stack", &unused);
    command->grouping.value = command->values.count ? command->values.items : NULL;
}

/* With a NULL set it only finds out whether types are needed. */
static bool bind_fields(struct probe_command *command, struct probe_set *set, struct error *error)
{
    const struct field_list *lists[] = {&command->fields, &command->grouping.keys,
                                        &command->values};
    struct probe_options *options = &command->follow.request.probes;
    options->set = set;
    options->counts_only = is_grouped(command);
    command->catalog.needs_types = condition_needs_types(&command->condition);
    if (set && !condition_bind(&command->condition, set, options, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        vec_each (field, lists[i]) {
            command->catalog.needs_types |= field_is_of_arguments(field->kind);
            if (set && !field_bind(field, set, options, error))
                return false;
        }
    }
    if (set)
        fields_finish_binding(set, options);
    if (set && is_grouped(command))
        kernel_aggregation_plan(&command->grouping, &command->condition, set, options);
    return true;
}

static bool follow_hits(struct run *run, struct probe_command *command, struct group_table *groups)
{
    struct follow *follow = &command->follow;
    struct hit_pipeline *hits = hit_pipeline_new(&follow->request.probes, &command->search, NULL);
    struct printer printer = {.run = run, .command = command, .hits = hits};
    hits->condition = &command->condition;
    hits->print = print_hit;
    hits->context = &printer;
    hits->stacks.list.shows_interpreter = command->shows_interpreter;
    command->grouping.stacks = &hits->stacks.list;
    if (is_grouped(command)) {
        hits->grouping = &command->grouping;
        hits->groups = groups;
    } else {
        follow->printer = (struct event_sink){print_event, &printer};
    }
    const bool succeeded = probe_command_follow(command, &hits->pipeline);
    if (follow->has_begun && is_grouped(command)) {
        (command->format == FORMAT_JSON ? group_report_write_json : group_report_write_text)(
            &run->out, &(struct group_report){.table = groups,
                                              .set = follow->request.probes.set,
                                              .lost = hits->pipeline.session->lost,
                                              .elapsed_ns = hits->latest_ns - hits->began_ns,
                                              .rows = (size_t)command->rows,
                                              .width = run_width(run),
                                              .warnings = &hits->warnings});
        run_flush(run);
    }
    if (hits->has_guessed && !is_grouped(command))
        run_notice(GUESSED_SIGN_NOTICE);
    pipeline_release(&hits->pipeline);
    return succeeded && !run->error.kind;
}

bool probe_command_trace(struct probe_command *command)
{
    struct run *run = command->run;
    struct group_table groups;
    choose_fields(command);
    if (command->grouping.keys.count > MAX_KEYS)
        return fail(&run->error, ERROR_USAGE, "--by takes at most %d keys; leave some out",
                    MAX_KEYS);
    group_table_init(&groups, &command->grouping);
    if (command->order &&
        !sort_key_parse(&groups.schema, command->order, &groups.order, &run->error))
        return false;
    command->follow.live = command->follow.stays_open = command->is_live;
    bind_fields(command, NULL, NULL);
    if (!probe_command_find_probes(command) ||
        !bind_fields(command, &command->found->set, &run->error))
        return false;
    print_omissions(&command->found->set);
    return follow_hits(run, command, &groups);
}
