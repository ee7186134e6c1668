#include "libcore/instruments/syscalls/follower.h"

#include <unistd.h>

#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"

#define SEARCH_PERIOD_NS (100 * MILLISECOND_NS)

static void find_ours(struct trace_plan *plan, const struct target_list *targets)
{
    AUTO_VEC pid_list children = {0};
    vec_push(&plan->ours, getppid());
    vec_push(&plan->ours, getpid());
    proc_add_children(getppid(), &children);
    vec_each (child, &children)
        if (!vec_any(target, &targets->items, target->process.id.pid == *child))
            vec_push(&plan->ours, *child);
}

/* What a command starts cannot be carrying our output. Counting its calls does not feed back. */
static void find_output_readers(struct follower *follower, const struct trace_plan *plan,
                                const struct target_list *targets,
                                const struct output_destination *destination)
{
    const bool is_broad = plan->scope.everything || plan->scope.cgroup;
    AUTO_VEC pid_list suspects = {0};
    vec_each (target, &targets->items)
        if (!target->launched)
            vec_push(&suspects, target->process.id.pid);
    if (!plan->scope.includes_output_readers && (is_broad || (suspects.count && !plan->totals)))
        output_readers_find(destination, getppid(), is_broad ? NULL : &suspects,
                            &follower->output_readers);
}

bool follower_prepare(struct follower *follower, struct trace_plan *plan,
                      const struct target_list *targets,
                      const struct output_destination *destination, struct error *error)
{
    follower->searching = (struct time_budget){.percent = 3, .burst_ns = 50 * MILLISECOND_NS};
    find_ours(plan, targets);
    find_output_readers(follower, plan, targets, destination);
    vec_each (reader, &follower->output_readers)
        vec_push(&plan->scope.excluded, *reader);

    if (scope_is_open(&plan->scope) ||
        vec_any(target, &targets->items,
                !pid_list_has(&follower->output_readers, target->process.id.pid)))
        return true;
    const struct process_label *first = &targets->items.items[0].process;
    return fail(error, ERROR_UNFIT,
                "process %d (%s) carries our output, so tracing it would feed back; use --output",
                first->id.pid, first->name);
}

static void tell_of_output_reader(const struct follower *follower, pid_t pid)
{
    struct task_stat stat;
    if (!pid_list_has(&follower->output_readers, pid) || !proc_read_status(pid, 0, &stat))
        return;
    event_notify(follower->tracer->sink.notices, "leaving out %d (%s), which carries our output",
                 pid, stat.name);
}

static bool commit(const struct follower *follower, struct error *error)
{
    return !follower->tracer->kind->commit ||
           follower->tracer->kind->commit(follower->tracer, error);
}

static void read_code(const struct tracer *tracer, pid_t pid)
{
    if (tracer->plan->stacks)
        tracer->sink.code(tracer->sink.context,
                          &(struct code_change){.kind = CODE_UNKNOWN, .pid = pid});
}

/* Its code is read first for a runtime's copy plan, and afterwards so that none is missed. */
static bool follow(const struct follower *follower, pid_t pid, bool launched, struct error *error)
{
    struct tracer *tracer = follower->tracer;
    tell_of_output_reader(follower, pid);
    if (!launched && tracer->kind->add_copy_plan)
        read_code(tracer, pid);
    if (!tracer->kind->follow(tracer, pid, launched, error)) {
        if (error->kind != ERROR_GONE)
            event_notify(follower->tracer->sink.notices, "%s", error->text);
        return false;
    }
    if (!launched)
        read_code(tracer, pid);
    return true;
}

/* The roots are followed already. Each generation is in effect before its children are listed. */
static bool follow_descendants(const struct follower *follower, const pid_list *roots,
                               struct error *error)
{
    AUTO_WALK struct process_walk walk = {0};
    vec_each (root, roots)
        process_walk_add(&walk, *root);
    vec_each (ours, &follower->tracer->plan->ours)
        process_walk_exclude(&walk, *ours);
    for (pid_t pid; (pid = process_walk_next(&walk));) {
        if (walk.depth > 0)
            follow(follower, pid, false, &(struct error){0});
        if (process_walk_ends_generation(&walk) && !commit(follower, error))
            return false;
    }
    if (walk.lacks_children)
        event_notify(follower->tracer->sink.notices,
                     "children that exist already are missing: /proc does not list them");
    return true;
}

static bool is_named(const struct scope *scope, pid_t pid)
{
    char name[TASK_NAME_SIZE];
    return proc_read_name(pid, 0, name) &&
           vec_any(pattern, &scope->names,
                   !pattern->excludes && name_pattern_matches(pattern, name));
}

static bool is_ours(const struct trace_plan *plan, pid_t pid)
{
    struct task_stat stat;
    return pid_list_has(&plan->ours, pid) ||
           (proc_read_status(pid, 0, &stat) && pid_list_has(&plan->ours, stat.ppid));
}

static bool search(struct follower *follower, struct error *error)
{
    const struct scope *scope = &follower->tracer->plan->scope;
    const bool by_name = !scope->everything && !scope->cgroup;
    AUTO_MAP struct map earlier = follower->members;
    AUTO_VEC pid_list pids = {0};
    AUTO_VEC pid_list newcomers = {0};
    follower->members = (struct map){0};
    if (scope->cgroup)
        cgroup_add_members(scope->cgroup, &pids);
    else
        proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        const bool is_known = map_find(&earlier, (uint64_t)*pid);
        if (!is_known && by_name && !is_named(scope, *pid))
            continue;
        map_put(&follower->members, (uint64_t)*pid);
        if (!is_known && !is_ours(follower->tracer->plan, *pid) &&
            follow(follower, *pid, false, error) && by_name)
            vec_push(&newcomers, *pid);
    }
    follower->searched_ns = clock_now_ns();
    return by_name ? follow_descendants(follower, &newcomers, error) : commit(follower, error);
}

bool follower_begin(struct follower *follower, struct tracer *tracer,
                    const struct target_list *targets, struct error *error)
{
    const struct scope *scope = &tracer->plan->scope;
    AUTO_VEC pid_list roots = {0};
    follower->tracer = tracer;
    vec_each (target, &targets->items)
        if (follow(follower, target->process.id.pid, target->launched, error))
            vec_push(&roots, target->process.id.pid);
    if (targets->items.count && !roots.count && error->kind != ERROR_GONE)
        return false;
    if (!follow_descendants(follower, &roots, error))
        return false;
    if (scope->everything && tracer->kind->applies_scope) {
        vec_each (reader, &follower->output_readers)
            tell_of_output_reader(follower, *reader);
        return true;
    }
    if (!tracer->kind->applies_scope && scope_is_open(scope) && !scope->everything)
        event_notify(follower->tracer->sink.notices, "%s",
                     scope->cgroup ? "without BPF, a process that joins the cgroup is found "
                                     "late, and one that leaves it stays traced"
                                   : "without BPF, a process that takes the name later is found "
                                     "late, or not at all if it is brief");
    return !scope_is_open(scope) || search(follower, error);
}

void follower_update(struct follower *follower)
{
    struct error error;
    if (follower->tracer->kind->applies_scope || !scope_is_open(&follower->tracer->plan->scope) ||
        clock_now_ns() < follower->searched_ns + SEARCH_PERIOD_NS ||
        !time_budget_begin(&follower->searching))
        return;
    if (!search(follower, &error))
        event_notify(follower->tracer->sink.notices, "%s", error.text);
    time_budget_end(&follower->searching);
}
