#include "tools/common/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "config.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/report/layout.h"
#include "tools/common/complete.h"
#include "tools/common/out_of_memory.h"

enum { STATUS_FAILURE = 1, STATUS_USAGE = 2 };

#define LEFT_RUNNING "the command is left running, as process %d"

static const char *tool_name;
static bool survives_shortages;

static const struct error *fatal_shortage(void)
{
    return survives_shortages ? NULL : shortage_noted();
}

bool run_survive_shortages(void)
{
    survives_shortages = !shortage_noted();
    return survives_shortages;
}

static int output_fd(const struct run *run)
{
    return run->file.path ? run->file.fd : STDOUT_FILENO;
}

static void stop(void *context)
{
    struct run *run = context;
    if (run->stop.function)
        callback_call(run->stop);
    else
        loop_quit(run->loop);
}

static void close_output(void *context)
{
    struct run *run = context;
    run->output_closed = true;
    loop_cancel(&run->hangup);
    stop(run);
}

static void stop_on_shortage(void *context)
{
    struct run *run = context;
    if (!fatal_shortage())
        return;
    loop_cancel(&run->shortage_watch);
    stop(run);
}

/* So that `| head -1` ends us at once, even if we have nothing more to write. */
static void watch_output(struct run *run)
{
    loop_cancel(&run->hangup);
    run->hangup = loop_on_hangup(run->loop, output_fd(run), (struct callback){close_output, run});
}

bool run_redirect(struct run *run, const char *path)
{
    if (path && !private_file_open(&run->file, path, &run->error))
        return false;
    watch_output(run);
    return true;
}

void run_flush(struct run *run)
{
    const size_t size = run->out.size;
    run->out.size = 0;
    if (run->output_closed || fatal_shortage())
        return;
    if (!write_fully(output_fd(run), run->out.data, size)) {
        run->file.has_failed = errno != EPIPE && errno != EINTR;
        if (run->file.has_failed)
            error_set(&run->error, ERROR_FAILED, "cannot write %s: %s",
                      run->file.path ?: "the output", strerror(errno));
        close_output(run);
    } else if (!private_file_commit(&run->file, &run->error)) {
        run->file.has_failed = true;
        close_output(run);
    }
}

size_t run_width(const struct run *run)
{
    struct winsize size;
    const bool known = ioctl(output_fd(run), TIOCGWINSZ, &size) == 0 && size.ws_col;
    return known ? size.ws_col : UNLIMITED_WIDTH;
}

static void write_line(const char *text)
{
    AUTO_BUFFER struct buffer line = {0};
    text_add_line(&line, "%s: %s", tool_name, text);
    write_fully(STDERR_FILENO, line.data, line.size);
}

void run_notice(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!fatal_shortage())
        write_line(text);
}

static void quit_loop(void *loop)
{
    loop_quit(loop);
}

void run_wait(struct run *run, int fd, int64_t timeout_ns)
{
    const struct callback quit = {quit_loop, run->loop};
    struct watch *input = fd < 0 ? NULL : loop_on_readable(run->loop, fd, quit);
    struct watch *timer = timeout_ns ? loop_timer(run->loop, timeout_ns, 0, quit) : NULL;
    loop_run(run->loop);
    loop_cancel(&input);
    loop_cancel(&timer);
}

bool run_ask(struct run *run, struct job *job)
{
    error_set(&run->error, ERROR_FAILED, "interrupted before the answer came");
    job_ask(job, NULL, 0);
    loop_run(run->loop);
    if (run->output_closed && !run->file.has_failed)
        run->error.kind = ERROR_NONE;
    return !run->error.kind;
}

bool run_job(struct run *run, struct job *job)
{
    const bool succeeded = run_ask(run, job);
    job_stop(job);
    return succeeded;
}

bool run_show_with(struct run *run, struct view *view, const struct error *complaint)
{
    struct tui *tui = fatal_shortage() ? NULL : tui_open(run->loop, &run->error);
    if (!tui) {
        view_destroy(view);
        return false;
    }
    tui_push(tui, view);
    if (complaint->kind)
        tui_error(tui, complaint);
    loop_run(run->loop);
    tui_close(tui);
    return true;
}

bool run_show(struct run *run, struct view *view)
{
    return run_show_with(run, view, &(struct error){0});
}

bool run_view(struct run *run, struct view *view, const struct error *failure)
{
    struct watch *exit = loop_on_readable(run->loop, run_target(run)->pidfd,
                                          (struct callback){quit_loop, run->loop});
    if (run_show(run, view))
        run->error = *failure;
    loop_cancel(&exit);
    return !run->error.kind;
}

void run_take_status(struct run *run, const struct target *command)
{
    const int status = target_exit_status(command);
    const bool runs_on = status < 0 && command->gate < 0;
    if (runs_on && (shortage_noted() || run->error.kind == ERROR_SHORTAGE))
        run->left_running = command->process.id.pid;
    else if (runs_on)
        run_notice(LEFT_RUNNING, command->process.id.pid);
    run->status = MAX(status, 0);
}

bool run_open_target(struct run *run, bool has_operand, bool live)
{
    const struct command_line *line = &run->line;
    if (line->command && has_operand)
        return fail(&run->error, ERROR_USAGE, "give a process or a command, not both");
    if (line->command)
        return targets_launch(&run->targets, line->command, live, &run->error);
    if (!has_operand)
        return fail(&run->error, ERROR_USAGE, "which process? Give a pid or a name; see --help");
    return targets_find(&run->targets, line->operands[0], &run->error);
}

/* Fills 0, 1 and 2 if they are closed, so that no file of ours gets one. Writes still fail. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)!open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/*
 * Names are UTF-8 or escaped. A terminal in another locale gets ASCII; a pipe gets UTF-8 whatever
 * the locale, so that a path can be found in it with grep.
 */
static void choose_locale(void)
{
    if (setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
        return;
    if (isatty(STDOUT_FILENO) || !setlocale(LC_CTYPE, "C.UTF-8")) {
        setlocale(LC_CTYPE, "C");
        text_passes_utf8 = !isatty(STDOUT_FILENO);
    }
}

static void watch_signals(struct run *run)
{
    /* Handled, not ignored: a launched command would inherit that. nohup's choice stands. */
    static const struct {
        int number;
        bool stops;
    } signals[] = {
        {SIGINT, true}, {SIGTERM, true}, {SIGHUP, true}, {SIGPIPE, false}, {SIGXFSZ, false}};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction present;
        sigaction(signals[i].number, NULL, &present);
        if (present.sa_handler != SIG_IGN || signals[i].number == SIGINT)
            loop_on_signal(run->loop, signals[i].number,
                           (struct callback){signals[i].stops ? stop : NULL, run});
    }
}

static void describe(struct buffer *out, const struct tool *tool)
{
    buffer_printf(out, "usage: %s\n\n%s\n\n", tool->synopsis, tool->summary);
    for (const struct tool *const *command = tool->commands; command && *command; command++)
        buffer_printf(out, "  %-13s%s\n%s", (*command)->name, (*command)->summary,
                      command[1] ? "" : "\n");
    options_describe(out, tool->options);
    buffer_printf(out, "\nLong options take one dash or two. See %s(1).\n", tool_name);
}

static const struct tool *find_command(const struct tool *tool, const char *name)
{
    const struct tool *const *command = tool->commands;
    while (command && *command && strcmp((*command)->name, name) != 0)
        command++;
    return command ? *command : NULL;
}

static bool perform(const struct tool *tool, struct run *run, int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--complete") == 0) {
        const struct tool *command = argc > 3 ? find_command(tool, argv[2]) : NULL;
        const int first = command ? 3 : 2;
        complete(&run->out, command ?: tool, argv + first, (size_t)(argc - first));
        return true;
    }
    if (argc > 1 && find_command(tool, argv[1]))
        return perform(find_command(tool, argv[1]), run, argc - 1, argv + 1);
    if (!options_parse(tool->options, argc, argv, &run->line, &run->error))
        return false;
    if (run->line.wants_help) {
        describe(&run->out, tool);
        return true;
    }
    if (run->line.wants_version) {
        buffer_printf(&run->out, "%s (Auscult) " PACKAGE_VERSION "\n", tool_name);
        return true;
    }
    return tool->run(run);
}

static void print_error(const struct run *run)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, run->error.text);
    if (run->left_running)
        buffer_printf(&text, "; " LEFT_RUNNING, run->left_running);
    write_line(buffer_text(&text));
}

int tool_main(const struct tool *tool, int argc, char **argv)
{
    const int failure_status = tool->failure_status ?: STATUS_FAILURE;
    tool_name = tool->name;
    out_of_memory_prepare(tool_name, failure_status);
    targets_raise_descriptor_limit();
    hold_standard_descriptors();
    choose_locale();
    /* The C library does without a locale or a time zone that it cannot read. */
    tzset();
    shortage_note(errno);

    struct run run = {.loop = loop_new()};
    watch_signals(&run);
    watch_output(&run);
    run.shortage_watch = loop_on_idle(run.loop, (struct callback){stop_on_shortage, &run});
    const bool succeeded = perform(tool, &run, argc, argv);
    run.stop = (struct callback){0};
    targets_close(&run.targets);
    if (succeeded) {
        run.error.kind = run.output_closed ? run.error.kind : ERROR_NONE;
        run_flush(&run);
    }
    if (fatal_shortage())
        run.error = *fatal_shortage();
    private_file_close(&run.file, run.error.kind ? &(struct error){0} : &run.error);
    if (run.error.kind) {
        print_error(&run);
        run.status = run.error.kind == ERROR_USAGE ? STATUS_USAGE : failure_status;
    }
    buffer_free(&run.out);
    loop_free(run.loop);
    return run.status;
}
