#include "tools/common/supervisor.h"

#include <signal.h>
#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/instruments/heap/launch.h"
#include "libcore/instruments/heap/report/history.h"

bool option_guard(const char *text, void *value, struct error *error)
{
    struct alloc_log_settings *settings = value;
    const bool is_before = text && strcmp(text, "before") == 0;
    settings->flags &= ~(uint64_t)(ALLOC_LOG_GUARDS_AFTER | ALLOC_LOG_GUARDS_BEFORE);
    settings->flags |= is_before ? ALLOC_LOG_GUARDS_BEFORE : ALLOC_LOG_GUARDS_AFTER;
    return !text || is_before || strcmp(text, "after") == 0 ||
           fail(error, ERROR_USAGE, "there is no side '%s'; choose after or before", text);
}

bool option_scribble(UNUSED const char *text, void *value, UNUSED struct error *error)
{
    ((struct alloc_log_settings *)value)->flags |= ALLOC_LOG_SCRIBBLES;
    return true;
}

bool option_history(const char *text, void *value, struct error *error)
{
    enum { MOST_MIB = 65536 };
    int64_t size;
    if (!parse_integer(text, 0, MOST_MIB, &size))
        return fail(error, ERROR_USAGE, "'%s' is not a size; give mebibytes, 0 to %d", text,
                    MOST_MIB);
    ((struct alloc_log_settings *)value)->history_mib = (uint64_t)size;
    return true;
}

static void write_explanations(struct supervisor *supervisor)
{
    write_fully(STDERR_FILENO, supervisor->explanations.data, supervisor->explanations.size);
    supervisor->explanations.size = 0;
}

static void hold_or_dismiss(struct supervisor *supervisor, const struct process_label *process,
                            bool is_dying)
{
    if (!supervisor->hold || !supervisor->hold(supervisor, process, is_dying))
        log_server_dismiss(supervisor->server);
}

static void explain(void *owner, void *result)
{
    struct supervisor *supervisor = owner;
    const struct alloc_log_answer *answer = result;
    misuse_write(&supervisor->explanations, &supervisor->message, answer);
    if (!supervisor->is_quiet)
        write_explanations(supervisor);
    hold_or_dismiss(supervisor, &answer->reader->process, true);
    alloc_log_answer_free(result);
}

static void take_call(void *context, const struct process_label *caller,
                      const struct alloc_log_message *message)
{
    struct supervisor *supervisor = context;
    AUTO_TARGETS struct target_list targets = {0};
    supervisor->message = *message;
    if (!targets_open(&targets, caller->id, &(struct error){0})) {
        log_server_dismiss(supervisor->server);
    } else if (!alloc_log_reason_is_ending(message->reason)) {
        if (supervisor->on_process)
            supervisor->on_process(supervisor, &targets.items.items->process);
        log_server_dismiss(supervisor->server);
    } else if (message->reason == ALLOC_LOG_EXITING) {
        hold_or_dismiss(supervisor, &targets.items.items->process, false);
    } else {
        job_stop(supervisor->job);
        supervisor->job =
            alloc_log_query_start(supervisor->run->loop, &targets.items.items->process,
                                  misuse_query(message), explain, supervisor);
        job_ask(supervisor->job, NULL, 0);
    }
}

bool supervisor_launch(struct supervisor *supervisor)
{
    struct run *run = supervisor->run;
    supervisor->settings.flags |= supervisor->hold ? ALLOC_LOG_CALLS_AT_EXIT : 0;
    supervisor->settings.flags |= supervisor->on_process ? ALLOC_LOG_REPORTS_PROCESSES : 0;
    supervisor->server =
        log_server_open(run->loop, &supervisor->settings,
                        (struct log_server_listener){take_call, supervisor}, &run->error);
    if (!supervisor->server ||
        !alloc_log_launch(&run->targets, run->line.command, &supervisor->settings,
                          supervisor->is_quiet, supervisor->uses_gdb, &run->error))
        return false;
    supervisor->pid = run_target(run)->process.id.pid;
    return true;
}

/* Ctrl-C reaches the command too, which decides what it means. */
int supervisor_await(struct supervisor *supervisor, struct target *target)
{
    target_release(target);
    loop_ignore_ctrl_c(true);
    while (!pidfd_has_exited(target->pidfd)) {
        if (loop_was_interrupted())
            kill(target->process.id.pid, SIGTERM);
        run_wait(supervisor->run, target->pidfd, 0);
    }
    loop_ignore_ctrl_c(false);
    return MAX(target_exit_status(target), 0);
}

void supervisor_close(struct supervisor *supervisor)
{
    write_explanations(supervisor);
    buffer_free(&supervisor->explanations);
    job_stop(supervisor->job);
    log_server_close(supervisor->server);
}
