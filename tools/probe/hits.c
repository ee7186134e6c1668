/* probe's listing, its lines and its aggregations. */

#include <inttypes.h>

#include "libcore/instruments/probe/model/tallying.h"
#include "libcore/instruments/probe/probing.h"
#include "libcore/instruments/probe/report/hits.h"
#include "tools/probe/answers.h"
#include "tools/probe/question.h"

enum { NAMED_OMISSIONS = 20, FLUSHED_BYTES = 1 << 16 };

struct recipient {
    struct run *run;
    struct catalog **catalog;
};

static void receive(void *owner, void *catalog)
{
    const struct recipient *recipient = owner;
    *recipient->catalog = catalog;
    recipient->run->error = (*recipient->catalog)->error;
    loop_quit(recipient->run->loop);
}

/* A command is launched first, since a fork is safest while there is only one thread. */
bool question_find_probes(struct run *run, struct question *question, struct catalog **catalog)
{
    struct catalog_request *request = &question->catalog;
    struct follow *follow = &question->follow;
    const bool is_listing = request->is_listing;
    AUTO_BUFFER struct buffer program = {0};
    if (!open_scope(run, follow, NULL, question_output(question)) ||
        !(is_listing || probing_is_allowed(&run->error)) ||
        (run->line.command && !command_find_program(run->line.command, &program, &run->error)))
        return false;
    request->arms_everywhere = follow->request.probes.arms_everywhere;
    request->program = program.size ? alloc_text(buffer_text(&program)) : NULL;
    vec_each (target, &follow->targets.items)
        if (!target->launched)
            vec_push(&request->processes.items, target->process);
    struct watch *meanwhile =
        is_listing ? NULL : loop_timer(run->loop, 0, 0, (struct callback){probing_prepare});
    const bool is_done =
        run_job(run, catalog_start(run->loop, request, receive, &(struct recipient){run, catalog}));
    loop_cancel(&meanwhile);
    return is_done && *catalog;
}

void question_tell_of_omissions(const struct probe_set *set)
{
    for (size_t i = 0; i < MIN(set->omissions.count, (size_t)NAMED_OMISSIONS); i++)
        run_notice("%s is left out: %s", set->omissions.items[i].function,
                   set->omissions.items[i].reason);
    if (set->omissions.count > NAMED_OMISSIONS)
        run_notice("so are %zu more, which a report in JSON names",
                   set->omissions.count - NAMED_OMISSIONS);
}

bool question_list(struct run *run, struct question *question)
{
    struct catalog *catalog = NULL;
    question->catalog.is_listing = question->catalog.needs_types = true;
    const bool succeeded = question_find_probes(run, question, &catalog);
    if (succeeded)
        probes_write(&run->out, &catalog->set, question->format == FORMAT_JSON);
    catalog_free(catalog);
    return succeeded;
}

struct printer {
    struct run *run;
    const struct question *question;
    const struct answers *answers;
};

static void print_firing(void *context, const struct firing *firing)
{
    const struct printer *printer = context;
    struct buffer *out = &printer->run->out;
    (printer->question->format == FORMAT_JSON ? firing_write_json : firing_write_text)(
        out, &printer->question->fields, firing, &printer->answers->stacks.list);
    if (out->size > FLUSHED_BYTES)
        run_flush(printer->run);
}

static void print_event(void *context, const struct event *event)
{
    const struct printer *printer = context;
    struct run *run = printer->run;
    if (event->kind == EVENT_LOST)
        buffer_printf(&run->out,
                      printer->question->format == FORMAT_JSON ? "{\"lost\":%" PRIu64 "}\n"
                                                               : "[%" PRIu64 " hits lost]\n",
                      event->count);
    if ((event->kind == EVENT_CAUGHT_UP || event->kind == EVENT_END) && run->out.size)
        run_flush(run);
}

static bool is_grouped(const struct question *question)
{
    return question->grouping.keys.count || question->values.count;
}

static void choose_fields(struct question *question)
{
    struct field_list *fields = &question->fields;
    struct error unused;
    if (question->is_live && !is_grouped(question))
        field_list_parse(&question->grouping.keys, "probe", &unused);
    if (!is_grouped(question) && !fields->count) {
        field_list_parse(fields,
                         question->format == FORMAT_JSON
                             ? "time,pid,tid,process,thread,probe,function,point"
                             : "time,process,tid,probe",
                         &unused);
        field_list_parse(fields, "args,retval,errno,elapsed", &unused);
        for (size_t i = 0; i < fields->count; i++)
            fields->items[i].is_usual = true;
    }
    if (question->with_stacks)
        field_list_parse(is_grouped(question) ? &question->grouping.keys : fields, "stack",
                         &unused);
    question->grouping.value = question->values.count ? question->values.items : NULL;
}

/* With a NULL set it only finds out whether types are needed. */
static bool bind_fields(struct question *question, struct probe_set *set, struct error *error)
{
    const struct field_list *lists[] = {&question->fields, &question->grouping.keys,
                                        &question->values};
    struct probe_options *options = &question->follow.request.probes;
    options->set = set;
    options->counts_only = is_grouped(question);
    question->catalog.needs_types = condition_needs_types(&question->condition);
    if (set && !condition_bind(&question->condition, set, options, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        vec_each (field, lists[i]) {
            question->catalog.needs_types |= field_is_of_arguments(field->kind);
            if (set && !field_bind(field, set, options, error))
                return false;
        }
    }
    if (set)
        fields_finish_binding(set, options);
    if (set && is_grouped(question))
        tallying_plan(&question->grouping, &question->condition, set, options);
    return true;
}

static bool answer(struct run *run, struct question *question, struct group_table *groups)
{
    struct follow *follow = &question->follow;
    struct answers *answers = answers_new(&follow->request.probes, &question->search, NULL);
    struct printer printer = {run, question, answers};
    answers->condition = &question->condition;
    answers->print = print_firing;
    answers->context = &printer;
    question->grouping.stacks = &answers->stacks.list;
    if (is_grouped(question)) {
        answers->grouping = &question->grouping;
        answers->groups = groups;
    } else {
        follow->printer = (struct event_sink){print_event, &printer};
    }
    const bool succeeded = follow_pipeline(run, &answers->pipeline, follow);
    if (follow->has_begun && is_grouped(question)) {
        (question->format == FORMAT_JSON ? group_report_write_json : group_report_write_text)(
            &run->out,
            &(struct group_report){groups, follow->request.probes.set,
                                   session_lost(answers->pipeline.session),
                                   answers->latest_ns - answers->began_ns, (size_t)question->rows,
                                   run_width(run), &answers->warnings});
        run_flush(run);
    }
    if (answers->has_guessed && !is_grouped(question))
        run_notice(GUESSED_SIGN_NOTICE);
    pipeline_release(&answers->pipeline);
    return succeeded && !run->error.kind;
}

bool question_ask(struct run *run, struct question *question)
{
    struct catalog *catalog = NULL;
    struct group_table groups;
    choose_fields(question);
    if (question->grouping.keys.count > MAX_KEYS)
        return fail(&run->error, ERROR_USAGE, "--by takes at most %d keys; leave some out",
                    MAX_KEYS);
    group_table_init(&groups, &question->grouping);
    if (question->order &&
        !sort_key_parse(&groups.schema, question->order, &groups.order, &run->error))
        return false;
    question->follow.live = question->follow.stays_open = question->is_live;
    bind_fields(question, NULL, NULL);
    bool succeeded = question_find_probes(run, question, &catalog) &&
                     bind_fields(question, &catalog->set, &run->error);
    if (succeeded) {
        question_tell_of_omissions(&catalog->set);
        succeeded = answer(run, question, &groups);
    }
    catalog_free(catalog);
    return succeeded;
}
