/* What the commands that read a recording share. */

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/profile/folded.h"
#include "libcore/record/event_records.h"
#include "libcore/session/replay.h"
#include "tools/common/progress.h"
#include "tools/prof/commands.h"

#define PROGRESS_PERIOD_NS (100 * MILLISECOND_NS)

struct loading {
    struct run *run;
    struct loaded_profile *loaded;
    const char *name;
    struct replay *replay;
    struct event_reader reader;
    struct buffer text;
    struct progress progress;
    struct error error;
    bool has_ended;
};

static void take_event(void *context, const struct event *event)
{
    struct loading *loading = context;
    if (event->kind == EVENT_READY && event->label->stream_type != STREAM_TIMED_SAMPLES)
        replay_refuse(loading->name, event->label->stream_type, &loading->error);
    else if (event->kind == EVENT_END && event->error)
        loaded_profile_take(loading->loaded,
                            &(struct event){EVENT_NOTICE, .text = event->error->text});
    else
        loaded_profile_take(loading->loaded, event);
}

static bool take_record(void *context, const struct record *record)
{
    struct loading *loading = context;
    const struct sample_log *log = &loading->loaded->log;
    if (record->kind == RECORD_SNAPSHOT && !log->source)
        replay_refuse(loading->name, 0, &loading->error);
    const bool is_sound =
        event_read(&loading->reader, record, (struct event_sink){take_event, loading});
    if (log->fault)
        error_set(&loading->error, ERROR_UNFIT, "%s %s; record it again", loading->name,
                  log->fault);
    return is_sound && !loading->error.kind;
}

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

/* What came before a cut or damage is sound, and worth having. */
static void take_end(void *context, const struct error *error)
{
    struct loading *loading = context;
    const bool is_worth_showing = loading->loaded->log.samples.count || error->kind == ERROR_GONE;
    loading->has_ended = true;
    loop_quit(loading->run->loop);
    progress_hide(&loading->progress);
    if (!error->kind || loading->error.kind)
        return;
    if (!is_worth_showing) {
        loading->error = *error;
        return;
    }
    run_notice("%s", error->text);
    loaded_profile_take(loading->loaded, &(struct event){EVENT_NOTICE, .text = error->text});
    loading->loaded->is_cut = true;
    loading->run->status |= error->kind != ERROR_GONE;
}

static void show_progress(void *context)
{
    struct loading *loading = context;
    int64_t done, size;
    replay_progress(loading->replay, &done, &size);
    if (!loading->has_ended)
        progress_show(&loading->progress, done, size);
}

static void read_all(struct loading *loading)
{
    struct loop *loop = loading->run->loop;
    struct watch *timer = loop_timer(loop, PROGRESS_PERIOD_NS, PROGRESS_PERIOD_NS,
                                     (struct callback){show_progress, loading});
    /* Ctrl-C goes to the whole pipeline, and is meant for the recorder, which has more to say. */
    loop_ignore_ctrl_c(!replay_is_of_file(loading->replay) && !isatty(STDIN_FILENO));
    loop_run(loop);
    loop_ignore_ctrl_c(false);
    loop_cancel(&timer);
    progress_hide(&loading->progress);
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
        .run = run, .loaded = loaded, .name = strcmp(path, "-") == 0 ? "the input" : path};
    struct error reason;
    loading.replay = replay_open(
        run->loop, path,
        (struct replay_listener){
            .take = take_record, .end = take_end, .context = &loading, .take_other = take_text},
        &run->error);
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
    replay_close(loading.replay);
    event_reader_free(&loading.reader);
    buffer_free(&loading.text);
    run->error = loading.error;
    if (!loading.error.kind && !loaded->copy.take && (search->paths.count || search->asks_servers))
        loaded_profile_add_names(loaded);
    return !loading.error.kind && check_range(range, &loaded->log, &run->error);
}

bool redirect_apart(struct run *run, const char *output_path, const char *input_path)
{
    return paths_are_one_file(output_path, strcmp(input_path, "-") ? input_path : "/dev/stdin")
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
