/* prof annotate: a function's source and instructions, or a whole program's hints. */

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/report/header.h"
#include "libcore/report/json.h"
#include "tools/prof/code_screen.h"
#include "tools/prof/commands.h"

static struct loaded_profile_options load_options;
static struct stack_filter filter;
static pattern_list wanted;
static const char *output_path;
static bool is_live, is_json;

static const struct tool_option options[] = {
    {0, "live", NULL, option_flag, &is_live, "browse the profile in a full-screen view"},
    {0, "json", NULL, option_flag, &is_json, "write JSON"},
    {'o', "output", "FILE", option_text, &output_path, "write to a file"},
    SAMPLE_FILTER_OPTIONS(filter),
    CODE_OPTIONS(load_options),
    SYMBOL_OPTIONS(load_options.search),
    {0},
};

/* A pipe is not even opened, since it would lose what is read. */
static bool is_program(const char *path)
{
    struct stat status;
    char magic[SELFMAG] = {0};
    AUTO_CLOSE int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && read(fd, magic, sizeof magic) > 0 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static void write_program_header(struct buffer *out, const char *path, const char *notes)
{
    if (!is_json) {
        header_write_field(out, "Program:", path);
        header_write_notes(out, notes, SIZE_MAX);
        buffer_add_char(out, '\n');
        return;
    }
    json_open(out, NULL, '{');
    json_text(out, "program", path);
    header_write_notes_json(out, notes);
}

static bool show_function(struct run *run, struct loaded_profile *loaded,
                          const struct prof_report *report, const struct function *function,
                          const char *program)
{
    AUTO_ANNOTATION struct annotation annotation = {0};
    AUTO_BUFFER struct buffer notes = {0};
    if (is_live) {
        struct view *view = code_view_open(loaded, &report->source, function, NULL, &run->error);
        return view && run_show(run, view);
    }
    if (!loaded_profile_annotate(loaded, &report->source, function, &annotation, &notes,
                                 &run->error))
        return false;
    if (program)
        write_program_header(&run->out, program, buffer_text(&notes));
    else
        prof_write_header(&run->out, report, buffer_text(&notes));
    annotation_write(&run->out, report, &annotation);
    if (is_json)
        json_end_line(&run->out);
    const char *skid = loaded_profile_skid_notice(loaded, &report->source);
    run_flush(run);
    if (skid && annotation.instructions.count)
        run_notice("%s", skid);
    return true;
}

static bool list_hints(struct run *run, struct loaded_profile *loaded,
                       const struct prof_report *report, const extent_list *functions,
                       const char *program)
{
    unsigned hints = 0;
    size_t read = 0;
    write_program_header(&run->out, program, "");
    if (is_json)
        json_open(&run->out, "hints", '[');
    vec_each (function, functions) {
        struct disassembly disassembly = {0};
        AUTO_ANNOTATION struct annotation annotation = {0};
        if (loop_was_interrupted())
            return fail(&run->error, ERROR_FAILED, "interrupted before %s was read", program);
        if (disassembly_read(&disassembly, loaded->symbolizer,
                             (struct frame){.offset = function->start}, load_options.is_att,
                             HINTED_TRAITS)) {
            annotation_build(&annotation, &disassembly, &report->source);
            annotation_write_hints(&run->out, &annotation, is_json);
            hints |= annotation.hints;
            read++;
        }
        vec_free(&disassembly.instructions);
    }
    if (is_json) {
        json_close(&run->out, ']');
        json_value(&run->out, "functions", value_unsigned(read));
        json_end_line(&run->out);
    } else {
        buffer_printf(&run->out, "%s %zu function%s.\n",
                      hints ? "\nThose are from" : "There is no hint in", read, plural(read));
        hints_describe(&run->out, hints);
    }
    return read || fail(&run->error, ERROR_FAILED,
                        "%s has no function of x86 or aarch64 code that can be found", program);
}

static bool annotate_program(struct run *run, struct loaded_profile *loaded,
                             const struct prof_report *report, const char *path)
{
    AUTO_VEC extent_list functions = {0};
    if (is_live && !wanted.count)
        return fail(&run->error, ERROR_USAGE,
                    "which function? Without --live, the hints name some");
    if (!loaded_profile_open_program(loaded, path, &functions, &run->error))
        return false;
    if (!wanted.count)
        return list_hints(run, loaded, report, &functions, path);
    const struct function *function = loaded_profile_find_function(loaded, &functions, &wanted);
    return function ? show_function(run, loaded, report, function, path)
                    : fail(&run->error, ERROR_FAILED, "%s has no function '%s'; nm lists them",
                           path, wanted.items[0]);
}

static bool annotate(struct run *run)
{
    const char *path = file_operand(run, 2);
    AUTO_LOADED_PROFILE struct loaded_profile *loaded = loaded_profile_new(&load_options);
    if (is_live && (is_json || output_path))
        return fail(&run->error, ERROR_USAGE, "--live takes no format or file");
    if (!path || !redirect_apart(run, output_path, path) ||
        (run->line.operand_count == 2 &&
         !option_pattern(run->line.operands[1], &wanted, &run->error)))
        return false;
    const bool is_of_program = is_program(path);
    if (!is_of_program && !load_profile(run, loaded, path, filter.range))
        return false;

    struct prof_report report = loaded_profile_select(loaded, &filter, false);
    report.width = run_width(run);
    report.is_json = is_json;
    if (is_of_program)
        return annotate_program(run, loaded, &report, path);
    const struct function *function = profile_heaviest_function(&report.source, &wanted, true);
    if (!function)
        return wanted.count
                   ? fail(&run->error, ERROR_FAILED,
                          "no sample has a function '%s'; prof report lists them", wanted.items[0])
                   : fail(&run->error, ERROR_FAILED,
                          "no sample is in a program's or a library's code");
    return show_function(run, loaded, &report, function, NULL);
}

const struct tool annotate_command = {
    .name = "annotate",
    .synopsis = "prof annotate [OPTION]... [FILE [FUNCTION]]",
    .summary = "Show a function's source and instructions, or a program's hints.",
    .options = options,
    .takes_files = true,
    .run = annotate,
};
