#pragma once

/* What every tool does alike: options, locale, signals, output, errors and the exit status. */

#include "libcore/base/job.h"
#include "libcore/base/private_file.h"
#include "libcore/process/target.h"
#include "tools/common/options.h"
#include "tui/tui.h"

/* One run of a tool. */
struct run {
    struct command_line line;
    struct loop *loop;
    struct error error;   /* once it has a kind, the run has failed */
    int status;           /* the exit status, unless it has failed */
    struct buffer out;    /* results that are not written yet */
    struct callback stop; /* called on a signal or a closed pipe; by default it quits the loop */

    struct target_list targets; /* until a session takes them over */
    struct private_file file;   /* where the results go, if not to stdout */
    struct watch *hangup, *shortage_watch;
    bool output_closed;
    pid_t left_running; /* a launched command, for the line about a shortage to name */
};

struct tool {
    const char *name, *synopsis, *summary;
    const struct tool_option *options;
    bool has_no_operands, has_many_targets, takes_files;
    const struct tool *const *commands; /* its subcommands; ends with NULL */
    int failure_status;                 /* if it is not 1 */
    /* Returns false only after setting the run's error. */
    bool (*run)(struct run *run);
};

int tool_main(const struct tool *tool, int argc, char **argv);

/* Sends the results to a file, which is replaced by the first run_flush(). NULL keeps stdout. */
bool run_redirect(struct run *run, const char *path);
/*
 * Writes what is in `out`. If that fails, or nobody reads any more, the run is asked to stop. After
 * a shortage (base/shortage.h) results and notices cannot be trusted, and are dropped.
 */
void run_flush(struct run *run);
/*
 * From now on a shortage neither ends the run nor drops its output: the tool shows it itself. False
 * if there has been one already, which may have spoilt what the run starts from.
 */
bool run_survive_shortages(void);
/* The terminal's width, or UNLIMITED_WIDTH if the results go elsewhere. */
size_t run_width(const struct run *run);
/* A line on stderr, after the tool's name. Its text is escaped. */
void run_notice(const char *format, ...) PRINTF(1);

/* Runs the loop until it quits, `fd` is readable, or the time is up. -1 and 0 stand for none. */
void run_wait(struct run *run, int fd, int64_t timeout_ns);
/* Asks a job once. Its receiver sets the run's error, and quits the loop. */
bool run_ask(struct run *run, struct job *job);
/* The same, and stops it. */
bool run_job(struct run *run, struct job *job);

/* Shows a view until the user quits. It takes over the view, also on failure. */
bool run_show(struct run *run, struct view *view);
/* The same, with an error on its first frame unless that is of no kind. */
bool run_show_with(struct run *run, struct view *view, const struct error *complaint);
/* The same for a view of the target, whose exit ends it too. It fails if it leaves a `failure`. */
bool run_view(struct run *run, struct view *view, const struct error *failure);

/* A launched command's exit status becomes the run's, or a notice says that it runs on. */
void run_take_status(struct run *run, const struct target *command);

/* Opens the first operand if it is to be a process, or launches the command. */
bool run_open_target(struct run *run, bool has_operand, bool live);

static inline struct target *run_target(const struct run *run)
{
    return run->targets.items.items;
}
