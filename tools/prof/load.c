/* What the commands that read a recording share. */

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/profile/folded.h"
#include "libcore/session/replay.h"
#include "tools/common/progress.h"
#include "tools/prof/commands.h"

#define PROGRESS_PERIOD_NS (100 * MILLISECOND_NS)

struct loading {
    struct run *run;
    struct loaded_profile *loaded;
    const char *name;
    struct source *replay;
    struct buffer text;
    struct error error;
    bool has_ended;
};

static bool take_text(void *context, const char *bytes, size_t size, struct error *error)
{
    struct loading *loading = context;
    buffer_add(&loading->text, bytes, size);
    if (memchr(bytes, '\0', size))
        return fail(error, ERROR_FAILED,
                    "%s is neither a recording nor folded stacks; make one with prof record",
                    loading->name);
    return loading->text.size <= (size_t)MAX_FOLDED_MIB << 20 ||
           fail(error, ERROR_FAILED, "%s is larger than %d MiB, the limit for folded stacks",
                loading->name, MAX_FOLDED_MIB);
}

static void add_notice(struct loading *loading, const char *text)
{
    loaded_profile_take(loading->loaded, &(struct event){.kind = EVENT_NOTICE, .text = text});
}

/* What came before a cut, damage or the recorded run's failure is sound, and worth showing. */
static void take_end(struct loading *loading, const struct replay_status *status)
{
    const struct error *fault = &status->fault;
    const bool is_worth_showing = loading->loaded->log.samples.count || fault->kind == ERROR_GONE;
    loading->has_ended = true;
    loop_quit(loading->run->loop);
    progress_hide();
    if (status->recorded_error.kind)
        add_notice(loading, status->recorded_error.text);
    if (!fault->kind || loading->error.kind)
        return;
    if (!is_worth_showing) {
        loading->error = *fault;
        return;
    }
    run_notice("%s", fault->text);
    add_notice(loading, fault->text);
    loading->loaded->is_cut = true;
    loading->run->status |= fault->kind != ERROR_GONE;
}

static void take_event(void *context, const struct event *event)
{
    struct loading *loading = context;
    const struct replay_status *status = replay_status(loading->replay);
    const struct sample_log *log = &loading->loaded->log;
    if (event->kind == EVENT_END)
        take_end(loading, status);
    else if (!status->fault.kind) /* take_end() adds the notice of a cut */
        loaded_profile_take(loading->loaded, event);
    if (log->fault && !loading->error.kind) {
        error_set(&loading->error, ERROR_UNFIT, "%s %s; record it again", loading->name,
                  log->fault);
        replay_reject(loading->replay);
    }
}

static void show_progress(void *context)
{
    struct loading *loading = context;
    const struct replay_status *status = replay_status(loading->replay);
    if (!loading->has_ended)
        progress_show(status->read_bytes, status->size);
}

static void read_all(struct loading *loading)
{
    struct loop *loop = loading->run->loop;
    struct watch *timer = loop_timer(loop, PROGRESS_PERIOD_NS, PROGRESS_PERIOD_NS,
                                     (struct callback){show_progress, loading});
    /* In a pipeline Ctrl-C is meant for the recorder, which then still writes the rest. */
    loop_ignore_ctrl_c(!replay_status(loading->replay)->is_file && !isatty(STDIN_FILENO));
    loop_run(loop);
    loop_ignore_ctrl_c(false);
    loop_cancel(&timer);
    progress_hide();
    if (!loading->has_ended)
        error_set(&loading->error, ERROR_FAILED, "interrupted before %s was read", loading->name);
}

static bool check_range(struct sample_range range, const struct sample_log *log,
                        struct error *error)
{
    if (range.to_ns && range.to_ns <= range.from_ns)
        return fail(error, ERROR_USAGE, "--to has to be later than --from");
    if (!log->started_ns && (range.from_ns || range.to_ns || range.cpu))
        return fail(error, ERROR_FAILED,
                    "counted calls and folded stacks have no times or CPUs; give a recording");
    return range.from_ns <= log->length_ns ||
           fail(error, ERROR_FAILED, "the recording ends at %.3f s; give an earlier --from",
                clock_seconds(log->length_ns));
}

bool load_profile(struct run *run, struct loaded_profile *loaded, const char *path,
                  struct sample_range range)
{
    const struct debug_search *search = &loaded->options->search;
    struct loading loading = {
        .run = run, .loaded = loaded, .name = path_is_dash(path) ? "the input" : path};
    const struct source_request request = {
        .stream_type = STREAM_TIMED_SAMPLES, .replay_path = path, .take_text = take_text};
    struct error reason;
    loading.replay = replay_source.open(&replay_source, run->loop, &request, NULL,
                                        (struct event_sink){take_event, &loading}, &run->error);
    if (!loading.replay)
        return false;
    read_all(&loading);
    if (!loading.error.kind && loading.text.size &&
        !folded_read(&loaded->log, &loading.text, &reason))
        error_set(&loading.error, ERROR_FAILED, "%s is neither a recording nor folded stacks: %s",
                  loading.name, reason.text);
    else if (!loading.error.kind && !loading.text.size && !loaded->log.source)
        error_set(&loading.error, ERROR_FAILED,
                  "%s holds no recording; the run that wrote it did not begin", loading.name);
    replay_source.close(loading.replay);
    buffer_free(&loading.text);
    run->error = loading.error;
    if (!loading.error.kind && !loaded->copy.take && (search->paths.count || search->asks_servers))
        loaded_profile_add_names(loaded);
    return !loading.error.kind && check_range(range, &loaded->log, &run->error);
}

bool redirect_apart(struct run *run, const char *output_path, const char *input_path)
{
    return paths_are_one_file(output_path, path_is_dash(input_path) ? "/dev/stdin" : input_path)
               ? fail(&run->error, ERROR_USAGE, "that would overwrite %s; choose another file",
                      output_path)
               : run_redirect(run, output_path);
}

const char *file_operand(struct run *run, size_t most)
{
    const struct command_line *line = &run->line;
    if (line->operand_count <= most && !line->command)
        return line->operand_count ? line->operands[0] : USUAL_RECORDING;
    error_set(&run->error, ERROR_USAGE, "'%s' is one operand too many; see --help",
              line->command ? *line->command : line->operands[most]);
    return NULL;
}

bool option_cpu(const char *text, void *value, struct error *error)
{
    if (!parse_integer(text, 0, MAX_LOGGED_CPUS - 1, value))
        return fail(error, ERROR_USAGE, "'%s' is not a CPU; give its number, from 0", text);
    return ++*(int64_t *)value;
}

bool option_syntax(const char *text, void *value, struct error *error)
{
    *(bool *)value = strcmp(text, "att") == 0;
    return *(bool *)value || strcmp(text, "intel") == 0 ||
           fail(error, ERROR_USAGE, "there is no syntax '%s'; choose intel or att", text);
}

bool option_remapping(const char *text, void *value, struct error *error)
{
    vec_push((pattern_list *)value, text);
    return strchr(text, '=') ||
           fail(error, ERROR_USAGE, "'%s' is not OLD=NEW, like /build=/home/me/src", text);
}
