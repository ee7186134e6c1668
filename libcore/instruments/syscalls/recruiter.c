#include "libcore/instruments/syscalls/recruiter.h"

#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"

#define SEARCH_PERIOD_NS (100 * MILLISECOND_NS)

static bool is_target(const struct target_list *targets, pid_t pid)
{
    vec_each (target, &targets->items)
        if (target->process.id.pid == pid)
            return true;
    return false;
}

static void find_ours(struct trace_plan *plan, const struct target_list *targets)
{
    pid_list children = {0};
    vec_push(&plan->ours, getppid());
    vec_push(&plan->ours, getpid());
    proc_add_children(getppid(), &children);
    vec_each (child, &children)
        if (!is_target(targets, *child))
            vec_push(&plan->ours, *child);
    vec_free(&children);
}

/* What a command starts cannot be carrying our output. Counting its calls does not feed back. */
static void find_carriers(struct recruiter *recruiter, const struct trace_plan *plan,
                          const struct target_list *targets, const struct outlet *outlet)
{
    const bool is_broad = plan->scope.everything || plan->scope.cgroup;
    pid_list suspects = {0};
    vec_each (target, &targets->items)
        if (!target->launched)
            vec_push(&suspects, target->process.id.pid);
    if (!plan->scope.includes_carriers && (is_broad || (suspects.count && !plan->totals)))
        carriers_find(outlet, getppid(), is_broad ? NULL : &suspects, &recruiter->carriers);
    vec_free(&suspects);
}

bool recruiter_prepare(struct recruiter *recruiter, struct trace_plan *plan,
                       const struct target_list *targets, const struct outlet *outlet,
                       struct error *error)
{
    recruiter->plan = plan;
    recruiter->searching = (struct time_budget){3, 50 * MILLISECOND_NS};
    find_ours(plan, targets);
    find_carriers(recruiter, plan, targets, outlet);
    vec_each (carrier, &recruiter->carriers)
        vec_push(&plan->scope.excluded, *carrier);

    vec_each (target, &targets->items)
        if (!pid_list_has(&recruiter->carriers, target->process.id.pid))
            return true;
    if (scope_is_open(&plan->scope))
        return true;
    const struct process_label *first = &targets->items.items[0].process;
    return fail(error, ERROR_UNFIT,
                "process %d (%s) carries our output, so tracing it would feed back; use --output",
                first->id.pid, first->name);
}

static void tell(const struct recruiter *recruiter, const char *text)
{
    recruiter->tracer->sink.notice(recruiter->tracer->sink.context, text);
}

static void tell_of_carrier(const struct recruiter *recruiter, pid_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    struct task_stat stat;
    if (!pid_list_has(&recruiter->carriers, pid) || !proc_read_status(pid, 0, &stat))
        return;
    buffer_printf(&text, "leaving out %d (%s), which carries our output", pid, stat.name);
    tell(recruiter, buffer_text(&text));
}

static bool commit(const struct recruiter *recruiter, struct error *error)
{
    return !recruiter->tracer->kind->commit ||
           recruiter->tracer->kind->commit(recruiter->tracer, error);
}

static bool follow(const struct recruiter *recruiter, pid_t pid, bool launched, struct error *error)
{
    struct tracer *tracer = recruiter->tracer;
    tell_of_carrier(recruiter, pid);
    if (!tracer->kind->follow(tracer, pid, launched, error)) {
        if (error->kind != ERROR_GONE)
            tell(recruiter, error->text);
        return false;
    }
    if (recruiter->plan->stacks && !launched)
        tracer->sink.code(tracer->sink.context, &(struct code_change){CODE_UNKNOWN, pid});
    return true;
}

/* A generation at a time, each in effect before its children are listed, so that none slips by. */
static bool follow_descendants(const struct recruiter *recruiter, pid_list *generation,
                               struct error *error)
{
    bool succeeded = true;
    while (generation->count && (succeeded = commit(recruiter, error))) {
        pid_list children = {0};
        vec_each (pid, generation)
            if (!proc_add_children(*pid, &children))
                tell(recruiter,
                     "children that exist already are missing: /proc does not list them");
        generation->count = 0;
        vec_each (child, &children)
            if (!pid_list_has(&recruiter->plan->ours, *child))
                follow(recruiter, *vec_push(generation, *child), false, &(struct error){0});
        vec_free(&children);
    }
    vec_free(generation);
    return succeeded;
}

static bool is_named(const struct scope *scope, pid_t pid)
{
    char name[TASK_NAME_SIZE];
    if (!proc_read_name(pid, 0, name))
        return false;
    vec_each (pattern, &scope->names)
        if (!pattern->excludes && name_pattern_matches(pattern, name))
            return true;
    return false;
}

static bool is_ours(const struct recruiter *recruiter, pid_t pid)
{
    struct task_stat stat;
    return pid_list_has(&recruiter->plan->ours, pid) ||
           (proc_read_status(pid, 0, &stat) && pid_list_has(&recruiter->plan->ours, stat.ppid));
}

static bool search(struct recruiter *recruiter, struct error *error)
{
    const struct scope *scope = &recruiter->plan->scope;
    const bool by_name = !scope->everything && !scope->cgroup;
    AUTO_MAP struct map earlier = recruiter->members;
    pid_list pids = {0}, newcomers = {0};
    recruiter->members = (struct map){0};
    if (scope->cgroup)
        cgroup_add_members(scope->cgroup, &pids);
    else
        proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        const bool is_known = map_find(&earlier, (uint64_t)*pid);
        if (!is_known && by_name && !is_named(scope, *pid))
            continue;
        map_put(&recruiter->members, (uint64_t)*pid);
        if (!is_known && !is_ours(recruiter, *pid) && follow(recruiter, *pid, false, error) &&
            by_name)
            vec_push(&newcomers, *pid);
    }
    vec_free(&pids);
    recruiter->searched_ns = clock_now_ns();
    return by_name ? follow_descendants(recruiter, &newcomers, error) : commit(recruiter, error);
}

bool recruiter_begin(struct recruiter *recruiter, struct tracer *tracer,
                     const struct target_list *targets, struct error *error)
{
    const struct scope *scope = &recruiter->plan->scope;
    pid_list roots = {0};
    recruiter->tracer = tracer;
    vec_each (target, &targets->items)
        if (follow(recruiter, target->process.id.pid, target->launched, error))
            vec_push(&roots, target->process.id.pid);
    if (targets->items.count && !roots.count && error->kind != ERROR_GONE)
        return false;
    if (!follow_descendants(recruiter, &roots, error))
        return false;
    if (scope->everything && tracer->kind->applies_scope) {
        vec_each (carrier, &recruiter->carriers)
            tell_of_carrier(recruiter, *carrier);
        return true;
    }
    if (!tracer->kind->applies_scope && scope_is_open(scope) && !scope->everything)
        tell(recruiter, scope->cgroup ? "without BPF, a process that joins the cgroup is found "
                                        "late, and one that leaves it stays traced"
                                      : "without BPF, a process that takes the name later is found "
                                        "late, or not at all if it is brief");
    return !scope_is_open(scope) || search(recruiter, error);
}

void recruiter_update(struct recruiter *recruiter)
{
    struct error error;
    if (recruiter->tracer->kind->applies_scope || !scope_is_open(&recruiter->plan->scope) ||
        clock_now_ns() < recruiter->searched_ns + SEARCH_PERIOD_NS ||
        !time_budget_begin(&recruiter->searching))
        return;
    if (!search(recruiter, &error))
        tell(recruiter, error.text);
    time_budget_end(&recruiter->searching);
}
