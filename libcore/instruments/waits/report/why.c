#include "libcore/instruments/waits/report/why.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/instruments/waits/report/why_words.h"
#include "libcore/record/stack.h"
#include "libcore/report/json.h"

enum { MAX_STACK_NAMES = 10, MAX_SHOWN_FRAMES = 16, MAX_FRAME_CELLS = 160 };

static void write_line(struct buffer *out, int indent, struct buffer *text)
{
    text_add_line(out, "%*s%s", indent, "", buffer_text(text));
    text->size = 0;
}

static void add_evidence(struct buffer *out, const struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    const char *call = wait_call(facts)->name;
    buffer_printf(out, "state %c", facts->state);
    if (call)
        buffer_printf(out, ", call %s", call);
    else if (facts->has_position && !facts->position.in_call && facts->kind != WAIT_STOPPED &&
             facts->kind != WAIT_TRACED && facts->kind != WAIT_FROZEN && facts->position.sp)
        buffer_add_text(out, ", in a page fault");
    if (waiter->path)
        buffer_printf(out, ", path %s", waiter->path);
    if (*facts->wait_channel && !waiter->stack)
        buffer_printf(out, ", wchan %s", facts->wait_channel);
    if (waiter->steady)
        buffer_printf(out, ", seen waiting for %.1f s%s", clock_seconds(waiter->waited_ns),
                      waiter->moving ? " with short runs in between" : "");
}

static void add_stack(struct buffer *out, const char *stack)
{
    buffer_add_text(out, "kernel stack: ");
    for (size_t names = 0; *stack && !text_after(stack, "do_syscall_64"); names++) {
        const size_t length = strcspn(stack, " ");
        buffer_printf(out, "%s%.*s", names ? " < " : "", (int)length, stack);
        stack += length + (stack[length] == ' ');
        if (*stack && names + 1 == MAX_STACK_NAMES) {
            buffer_add_text(out, " < ...");
            break;
        }
    }
}

void why_write_frames(struct buffer *out, const struct wait_group *group, size_t limit)
{
    const struct program_stack stack = wait_group_stack(group);
    const size_t shown = stack.depth > limit ? limit - 1 : stack.depth;
    for (size_t i = 0; i < shown; i++) {
        const struct program_frame *frame = &stack.frames[i];
        buffer_add_text(out, text_after(frame->function, "created by ") ? "      " : "      at ");
        text_fit(out, frame->function, MAX_FRAME_CELLS, CUT_END);
        if (frame->file) {
            buffer_add_text(out, "  ");
            text_fit(out, source_short_name(frame->file), MAX_FRAME_CELLS, CUT_START);
        }
        if (frame->file && frame->line)
            buffer_printf(out, ":%" PRIu64, frame->line);
        buffer_add_char(out, '\n');
    }
    if (shown < stack.depth)
        buffer_printf(out, "      and %zu more frames\n", stack.depth - shown);
}

static void write_group_text(struct buffer *out, const struct wait_group *group)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct waiter *first = group->members.items[0];
    why_add_description(&text, group);
    write_line(out, 2, &text);
    why_write_frames(out, group, MAX_SHOWN_FRAMES);
    if (first->tasks.count)
        return;
    add_evidence(&text, first);
    write_line(out, 6, &text);
    if (first->stack) {
        add_stack(&text, first->stack);
        write_line(out, 6, &text);
    }
}

void why_write_text(struct buffer *out, const struct wait_analysis *analysis)
{
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(why_notes_free) struct why_notes notes = why_list_notes(analysis);
    if (analysis->graph.findings.count == 0)
        buffer_add_text(out, notes.has_unjudged        ? "Nothing is known to be stuck.\n"
                             : analysis->lacks_details ? "Nothing that can be seen is stuck.\n"
                                                       : "Nothing is stuck.\n");
    vec_each (finding, &analysis->graph.findings) {
        buffer_add_text(out, finding == analysis->graph.findings.items ? "" : "\n");
        why_add_headline(&text, finding);
        write_line(out, 0, &text);
        vec_each (group, &finding->groups)
            write_group_text(out, group);
    }
    buffer_add_text(out, notes.items.count ? "\n" : "");
    vec_each (note, &notes.items)
        text_add_line(out, "Note: %s", *note);
}

static void write_identity(struct buffer *out, pid_t pid, pid_t tid, const struct waiter *waiter)
{
    json_value(out, "pid", value_integer(pid));
    json_value(out, "tid", value_if(tid > 0, value_integer(tid)));
    json_text(out, "name", waiter ? waiter->process_name : NULL);
    json_text(out, "thread_name", waiter && tid ? waiter_thread_name(waiter) : NULL);
}

static void write_stack(struct buffer *out, const char *stack)
{
    if (!stack) {
        json_value(out, "kernel_stack", value_absent());
        return;
    }
    AUTO_FREE char *copy = alloc_text(stack);
    json_open(out, "kernel_stack", '[');
    for (char *rest = copy, *name; (name = strsep(&rest, " "));)
        json_text(out, NULL, name);
    json_close(out, ']');
}

static void write_frames(struct buffer *out, struct program_stack stack)
{
    if (!stack.depth) {
        json_value(out, "frames", value_absent());
        return;
    }
    json_open(out, "frames", '[');
    for (const struct program_frame *frame = stack.frames; frame < stack.frames + stack.depth;
         frame++) {
        json_open(out, NULL, '{');
        json_text(out, "function", frame->function);
        json_text(out, "module", frame->module);
        json_text(out, "file", frame->file);
        json_value(out, "line", value_if(frame->line, value_unsigned(frame->line)));
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_lock(struct buffer *out, const struct runtime_facts *runtime)
{
    if (!runtime->lock_type) {
        json_value(out, "lock", value_absent());
        return;
    }
    json_open(out, "lock", '{');
    json_text(out, "type", runtime->lock_type);
    json_cell(out, "address",
              value_if(runtime->lock_address, value_unsigned(runtime->lock_address)), UNIT_ADDRESS);
    json_close(out, '}');
}

static void write_tasks(struct buffer *out, const struct task_facts *tasks)
{
    if (!tasks->count) {
        json_value(out, "tasks", value_absent());
        return;
    }
    json_open(out, "tasks", '{');
    json_text(out, "kind", tasks->noun);
    json_value(out, "count", value_unsigned(tasks->count));
    json_open(out, "ids", '[');
    for (size_t i = 0; i < MIN(tasks->count, NAMED_TASK_IDS); i++)
        json_value(out, NULL, value_unsigned(tasks->ids[i]));
    json_close(out, ']');
    json_close(out, '}');
}

static void write_group(struct buffer *out, const struct wait_group *group)
{
    const struct waiter *first = group->members.items[0];
    const struct thread_facts *facts = &first->facts;
    json_open(out, NULL, '{');
    json_text(out, "wait", wait_kind_key(facts->kind));
    json_text(out, "state", first->tasks.count ? NULL : (const char[]){facts->state, '\0'});
    json_text(out, "call", wait_call(facts)->name);
    json_text(out, "path", first->path);
    json_text(out, "mount", first->mount);
    json_text(out, "cgroup", first->cgroup);
    json_text(out, "wchan", *facts->wait_channel ? facts->wait_channel : NULL);
    json_value(out, "waited_ns", value_if(first->steady, value_integer(first->waited_ns)));
    json_value(out, "holds_mmap_lock", value_flag(first->holds_mmap_lock));
    write_stack(out, first->stack);
    write_frames(out, wait_group_stack(group));
    write_lock(out, &first->runtime);
    write_tasks(out, &first->tasks);

    json_open(out, "threads", '[');
    vec_each (member, &group->members) {
        json_open(out, NULL, '{');
        write_identity(out, (*member)->facts.pid, (*member)->facts.tid, *member);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "holders", '[');
    vec_each (holder, &first->holders) {
        json_open(out, NULL, '{');
        write_identity(out, holder->pid, holder->tid, holder->waiter);
        json_value(out, "guess", value_flag(holder->guess));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}

static void write_finding(struct buffer *out, const struct finding *finding)
{
    AUTO_BUFFER struct buffer summary = {0};
    const char *cause = finding->deadlock ? "deadlock" : wait_kind_key(finding->root->facts.kind);
    why_add_headline(&summary, finding);
    json_open(out, NULL, '{');
    json_value(out, "stuck", value_if(!finding->is_uncertain, value_flag(finding->stuck)));
    json_text(out, "cause", finding->stuck ? cause : NULL);
    json_value(out, "guess", value_flag(finding->guess));
    json_text(out, "summary", buffer_text(&summary));
    json_open(out, "waits", '[');
    vec_each (group, &finding->groups)
        write_group(out, group);
    json_close(out, ']');
    json_close(out, '}');
}

void why_write_findings(struct buffer *out, const struct wait_analysis *analysis)
{
    json_open(out, "findings", '[');
    vec_each (finding, &analysis->graph.findings)
        write_finding(out, finding);
    json_close(out, ']');
}

void why_write_json(struct buffer *out, const struct wait_analysis *analysis)
{
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(analysis->time_ns));
    why_write_findings(out, analysis);
    json_open(out, "notes", '[');
    CLEANUP(why_notes_free) struct why_notes notes = why_list_notes(analysis);
    vec_each (note, &notes.items)
        json_text(out, NULL, *note);
    json_close(out, ']');
    json_end_line(out);
}
