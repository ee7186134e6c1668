/* What a thread waits for, and where following the waits leads. */

#include "tests/unit/unit.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "libcore/base/text.h"
#include "libcore/instruments/waits/model/task_locks.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/instruments/waits/report/why.h"

#define AUTO_GRAPH CLEANUP(wait_graph_free)

TEST(waits_are_told_by_their_place_in_the_kernel)
{
    static const struct {
        const char *channel, *stack;
        char state;
        enum wait_kind kind;
    } cases[] = {
        {"hrtimer_nanosleep", NULL, 'S', WAIT_IDLE},
        {"futex_wait_queue", NULL, 'S', WAIT_UNKNOWN},
        {"", NULL, 'S', WAIT_UNKNOWN},
        {"do_wait", NULL, 'S', WAIT_CHILD},
        {"do_wait_intr_irq", NULL, 'S', WAIT_UNKNOWN},
        {"pipe_write", NULL, 'D', WAIT_KERNEL},
        {"exit_mmap", NULL, 'D', WAIT_KERNEL},
        {"shrink_dcache_parent", NULL, 'D', WAIT_KERNEL},
        {"__fuse_simple_request", NULL, 'S', WAIT_FUSE},
        {"", "folio_wait_bit_common fuse_copy_fill fuse_dev_do_write", 'D', WAIT_DISK},
        {"nfsd_file_do_acquire", NULL, 'D', WAIT_KERNEL},
        {"", "jbd2_log_wait_commit nfs4_get_vfs_file nfsd4_open svc_process nfsd", 'D', WAIT_DISK},
        {"", "rpc_wait_bit_killable nfs_file_read nfsd_read nfsd", 'D', WAIT_NFS},
        {"wait_woken", "wait_woken nfs4_proc_lock do_setlk", 'S', WAIT_FILE_LOCK},
        {"nlmclnt_wait", NULL, 'S', WAIT_FILE_LOCK},
        {"wait_for_response", NULL, 'D', WAIT_SMB},
        {"", "folio_wait_writeback smb2_flush handle_ksmbd_work", 'D', WAIT_DISK},
        {"ceph_mdsc_wait_request", NULL, 'D', WAIT_CEPH},
        {"wait_woken", "wait_woken __ceph_get_caps ceph_get_caps ceph_write_iter", 'S', WAIT_CEPH},
        {"wait_woken", "wait_woken inotify_read vfs_read", 'S', WAIT_IDLE},
        {"wait_woken", "wait_woken sk_wait_data tcp_recvmsg", 'S', WAIT_UNKNOWN},
        {"ptrace_attach", NULL, 'S', WAIT_EXEC_LOCK},
        {"ptrace_attach", NULL, 'D', WAIT_KERNEL},
        {"p9_client_rpc", NULL, 'D', WAIT_9P},
        {"fuse_dev_do_read", NULL, 'S', WAIT_IDLE},
        {"request_wait_answer", NULL, 'S', WAIT_FUSE},
        {"worker_thread", NULL, 'I', WAIT_IDLE},
        {"rpc_wait_bit_killable", NULL, 'D', WAIT_NFS},
        {"folio_wait_bit_common", NULL, 'D', WAIT_DISK},
        {"folio_wait_bit_common", "folio_wait_bit_common filemap_read nfs_file_read", 'D',
         WAIT_NFS},
        {"rwsem_down_read_slowpath", "rwsem_down_read_slowpath __access_remote_vm", 'D',
         WAIT_MMAP_LOCK},
        {"reclaim_throttle", "reclaim_throttle shrink_node try_to_free_pages", 'D', WAIT_RECLAIM},
        {"reclaim_throttle", "reclaim_throttle try_to_free_mem_cgroup_pages", 'D',
         WAIT_MEMORY_LIMIT},
        {"get_signal", NULL, 'S', WAIT_FROZEN},
        {"", NULL, 'D', WAIT_KERNEL},
        {"", NULL, 't', WAIT_TRACED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct thread_facts facts = {.state = cases[i].state};
        text_copy(facts.wait_channel, sizeof facts.wait_channel, cases[i].channel);
        assert_int_equal(wait_classify(&facts, cases[i].stack), cases[i].kind);
    }
}

static struct thread_facts in_call(uint32_t number, uint64_t second, uint64_t third)
{
    return (struct thread_facts){.state = 'S',
                                 .wait_channel = "wait_woken",
                                 .has_position = true,
                                 .position = {.in_call = true,
                                              .number = number,
                                              .arguments = {0, second, third},
                                              .sp = UINT64_C(1) << 40}};
}

TEST(a_lock_wait_is_told_by_its_call)
{
    const struct thread_facts flock = in_call(SYS_flock, 0, 0);
    const struct thread_facts posix = in_call(SYS_fcntl, F_SETLKW, 0);
    const struct thread_facts other = in_call(SYS_fcntl, F_GETLK, 0);
    assert_int_equal(wait_classify(&flock, NULL), WAIT_FILE_LOCK);
    assert_int_equal(wait_classify(&posix, NULL), WAIT_FILE_LOCK);
    assert_int_equal(wait_classify(&other, NULL), WAIT_UNKNOWN);
}

TEST(other_data_is_no_condition_variable_and_no_thread)
{
    const struct thread_facts facts = in_call(SYS_futex, FUTEX_WAIT_BITSET_PRIVATE, 2);
    for (int round = 0; round < 2000; round++) {
        uint32_t words[JOIN_BYTES / sizeof(uint32_t)];
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = (uint32_t)random_below(1 << 16) * (uint32_t)random_below(2);
        assert_false(wait_is_condition(&facts, words));
        assert_int_equal(wait_joined_thread(&facts, words), 0);
    }
}

TEST(only_what_looks_like_a_mutex_has_an_owner)
{
    const struct thread_facts facts = {.position.sp = UINT64_C(1) << 40};
    assert_int_equal(wait_mutex_owner(&facts, (uint32_t[]){2, 0, 77, 1, 0}), 77);
    assert_int_equal(wait_mutex_owner(&facts, (uint32_t[]){0x80000000 | 77, 1, 77, 1, 32}), 77);
    assert_int_equal(wait_mutex_owner(&facts, (uint32_t[]){2, 0, 77, 0, 0}), 0);
    assert_int_equal(wait_mutex_owner(&facts, (uint32_t[]){2, 0, 0x55554000, 1, 0}), 0);
    assert_int_equal(wait_mutex_owner(&facts, (uint32_t[]){2, 0, 77, 1, 0x7fff}), 0);
}

/* A process of one thread, which waits for up to two others. */
static void add(struct wait_graph *graph, pid_t pid, enum wait_kind kind, pid_t one, pid_t other)
{
    struct waiter *waiter =
        vec_push(&graph->waiters,
                 (struct waiter){.facts = {.pid = pid, .tid = pid, .state = 'S', .kind = kind},
                                 .process_name = intern_text(&graph->texts, "p"),
                                 .process_threads = 1,
                                 .steady = !wait_is_running_or_idle(kind)});
    if (one)
        vec_push(&waiter->holders, (struct holder){.pid = one});
    if (other)
        vec_push(&waiter->holders, (struct holder){.pid = other});
}

TEST(a_chain_leads_to_its_root)
{
    AUTO_GRAPH struct wait_graph graph = {0};
    add(&graph, 1, WAIT_CHILD, 2, 5); /* one of its children is fine */
    add(&graph, 2, WAIT_CHILD, 3, 0);
    add(&graph, 3, WAIT_FILE_LOCK, 4, 0);
    add(&graph, 4, WAIT_STOPPED, 0, 0);
    add(&graph, 5, WAIT_IDLE, 0, 0);
    add(&graph, 6, WAIT_PIPE_EMPTY, 5, 0);
    wait_graph_solve(&graph, 0);
    assert_int_equal(graph.findings.count, 1);
    assert_int_equal(graph.findings.items[0].root->facts.pid, 4);
    assert_int_equal(graph.findings.items[0].thread_count, 3);
    assert_false(graph.findings.items[0].deadlock);
}

TEST(a_cycle_is_a_deadlock_even_of_idle_waits)
{
    AUTO_GRAPH struct wait_graph graph = {0};
    add(&graph, 1, WAIT_CHILD, 2, 0);
    add(&graph, 2, WAIT_PIPE_EMPTY, 3, 0);
    add(&graph, 3, WAIT_PIPE_EMPTY, 2, 0);
    wait_graph_solve(&graph, 1);
    const struct finding *finding = graph.findings.items;
    assert_true(graph.findings.count == 1 && finding->deadlock && !finding->guess);
    assert_true(finding->cycle_length == 2 && finding->thread_count == 3);
}

/* Each waits for the input of one other, so it is idle just if that chain ends in a sleeper. */
TEST(a_wait_for_input_is_idle_only_if_its_chain_reaches_something_independent)
{
    enum { PROCESSES = 8 };
    for (int round = 0; round < 2000; round++) {
        AUTO_GRAPH struct wait_graph graph = {0};
        pid_t peers[PROCESSES + 1] = {0};
        for (pid_t pid = 1; pid <= PROCESSES; pid++) {
            peers[pid] = (pid_t)random_below(PROCESSES + 1);
            add(&graph, pid, WAIT_IDLE, peers[pid], 0);
            graph.waiters.items[pid - 1].waker = peers[pid] ? WAKER_PEER : WAKER_EXTERNAL;
        }
        wait_graph_solve(&graph, 0);
        vec_each (waiter, &graph.waiters) {
            pid_t end = waiter->facts.pid;
            for (int step = 0; step < PROCESSES; step++)
                end = peers[end];
            assert_int_equal(waiter->facts.kind, end ? WAIT_UNKNOWN : WAIT_IDLE);
            assert_int_equal(waiter->is_uncertain, end != 0);
        }
    }
}

TEST(a_cycle_through_a_guess_is_called_one)
{
    struct wait_analysis analysis = {0};
    AUTO_BUFFER struct buffer out = {0};
    add(&analysis.graph, 1, WAIT_FUSE, 2, 0);
    add(&analysis.graph, 2, WAIT_FILE_LOCK, 1, 0);
    analysis.graph.waiters.items[0].holders.items[0].guess = true;
    wait_graph_solve(&analysis.graph, 0);
    why_write_text(&out, &analysis);
    wait_graph_free(&analysis.graph);
    assert_non_null(strstr(buffer_text(&out), "starting in process 1 (p). This is a guess.\n"));
}

TEST(threads_stuck_alike_are_one_group)
{
    AUTO_GRAPH struct wait_graph graph = {0};
    for (pid_t pid = 1; pid <= 100; pid++)
        add(&graph, pid, WAIT_DISK, 0, 0);
    wait_graph_solve(&graph, 0);
    assert_true(graph.findings.count == 1 && graph.findings.items[0].groups.count == 1);
    assert_int_equal(graph.findings.items[0].groups.items[0].members.count, 100);
}

TEST(every_stuck_thread_is_in_one_finding)
{
    enum { PROCESSES = 12 };
    for (int round = 0; round < 2000; round++) {
        struct wait_analysis analysis = {0};
        AUTO_BUFFER struct buffer out = {0};
        for (pid_t pid = 1; pid <= PROCESSES; pid++)
            add(&analysis.graph, pid, random_below(WAIT_KINDS), (pid_t)random_below(PROCESSES + 2),
                random_below(3) ? 0 : (pid_t)random_below(PROCESSES));
        wait_graph_solve(&analysis.graph, 0);
        size_t stuck = 0, reported = 0;
        vec_each (waiter, &analysis.graph.waiters) {
            stuck += waiter->stuck;
            assert_true(!waiter->stuck || !wait_is_running_or_idle(waiter->facts.kind));
            assert_true(!waiter->stuck || !waiter->is_uncertain);
            assert_true(waiter->facts.kind != WAIT_UNKNOWN || waiter->is_uncertain);
        }
        vec_each (finding, &analysis.graph.findings)
            vec_each (group, &finding->groups)
                reported += group->members.count;
        assert_int_equal(reported, stuck);
        why_write_text(&out, &analysis);
        assert_null(strpbrk(buffer_text(&out), "%|"));
        wait_graph_free(&analysis.graph);
    }
}

/* A thread of process 1, which may wait for another. */
static struct waiter *add_thread(struct wait_graph *graph, pid_t tid, enum wait_kind kind,
                                 pid_t owner)
{
    add(graph, 1, kind, 0, 0);
    struct waiter *waiter = &graph->waiters.items[graph->waiters.count - 1];
    waiter->facts.tid = tid;
    waiter->process_threads = 3;
    if (kind == WAIT_RUNTIME_LOCK)
        waiter->runtime = (struct runtime_facts){
            .answer = ANSWER_LOCK, .lock_type = "Lock", .lock_address = (uint64_t)owner * 16};
    if (owner)
        vec_push(&waiter->holders, (struct holder){.pid = 1, .tid = owner});
    return waiter;
}

TEST(a_runtime_lock_is_stuck_only_if_its_owner_is)
{
    static const struct {
        enum wait_kind owner;
        enum waker waker;
        bool stuck, is_uncertain;
    } cases[] = {
        {WAIT_RUNNING},
        {WAIT_IDLE, WAKER_EXTERNAL},
        {WAIT_IDLE, WAKER_UNSEEN, .is_uncertain = true},
        {WAIT_UNKNOWN, .is_uncertain = true},
        {WAIT_NFS, .stuck = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_GRAPH struct wait_graph graph = {0};
        add_thread(&graph, 1, WAIT_RUNTIME_LOCK, 2);
        add_thread(&graph, 2, cases[i].owner, 0)->waker = cases[i].waker;
        wait_graph_solve(&graph, 1);
        assert_int_equal(graph.findings.count, 1);
        assert_int_equal(graph.findings.items->stuck, cases[i].stuck);
        assert_int_equal(graph.findings.items->is_uncertain, cases[i].is_uncertain);
        assert_false(graph.findings.items->deadlock);
    }
}

TEST(a_cycle_of_runtime_locks_is_a_deadlock_while_each_wait_lasts)
{
    for (int is_steady = false; is_steady <= true; is_steady++) {
        AUTO_GRAPH struct wait_graph graph = {0};
        add_thread(&graph, 1, WAIT_IDLE, 0);
        add_thread(&graph, 2, WAIT_RUNTIME_LOCK, 3)->moving = true; /* it polls */
        add_thread(&graph, 3, WAIT_RUNTIME_LOCK, 4)->steady = is_steady;
        add_thread(&graph, 4, WAIT_JOIN, 2);
        add(&graph, 5, WAIT_CHILD, 1, 0);
        wait_graph_solve(&graph, 0);
        assert_int_equal(graph.findings.count, is_steady);
        vec_each (finding, &graph.findings) {
            assert_true(finding->deadlock && !finding->guess);
            assert_true(finding->cycle_length == 3 && finding->thread_count == 4);
        }
    }
}

TEST(an_inferred_owner_is_called_probable)
{
    static const struct program_frame frame = {
        .function = "refund\033", .file = "/a/shop.py", .line = 7};
    struct wait_analysis analysis = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct waiter *waiter = add_thread(&analysis.graph, 1, WAIT_RUNTIME_LOCK, 2);
    waiter->holders.items->guess = waiter->runtime.is_owner_inferred = true;
    waiter->runtime.stack = (struct program_stack){.frames = &frame, .depth = 1};
    add_thread(&analysis.graph, 2, WAIT_RUNTIME_LOCK, 1)->runtime.thread_name =
        "more than 15 letters";
    wait_graph_solve(&analysis.graph, 0);
    why_write_text(&out, &analysis);
    wait_graph_free(&analysis.graph);
    assert_non_null(strstr(out.data, "This is a guess.\n"));
    assert_non_null(
        strstr(out.data, "Lock at 0x20, probably held by thread 2 (more than 15 letters)"));
    assert_non_null(strstr(out.data, "Lock at 0x10, held by thread 1 "));
    assert_non_null(strstr(out.data, "\n      at refund\\x1b  shop.py:7\n"));
}

static const char worker[] = "main.worker";
static const struct program_frame locking[] = {{.function = "sync.(*Mutex).Lock", .line = 90},
                                               {.function = worker, .line = 20}};

/* Adds 1,000 goroutines for each of so many locks. */
static void add_goroutines(struct task_snapshot *look, uint64_t locks)
{
    for (uint64_t id = 0; id < 1000 * locks; id++)
        vec_push(&look->waits,
                 (struct task_wait){.id = id + 1,
                                    .noun = "goroutine",
                                    .runtime = {.answer = ANSWER_LOCK,
                                                .stack = {locking, COUNT_OF(locking)},
                                                .lock_type = "sync.Mutex",
                                                .lock_address = 8 + 8 * (id % locks)}});
}

TEST(goroutines_are_stuck_if_none_has_moved_and_no_owner_is_likely)
{
    static const struct {
        uint64_t locks, turns_of_one, line_of_other;
        enum wait_kind thread;
        bool lacks_one, is_cut, stuck, is_uncertain;
    } cases[] = {
        {1, .thread = WAIT_IDLE, .stuck = true},
        {1, .thread = WAIT_IDLE, .turns_of_one = 1},
        {1, .thread = WAIT_IDLE, .lacks_one = true},
        {1, .thread = WAIT_IDLE, .lacks_one = true, .is_cut = true, .is_uncertain = true},
        {1, .thread = WAIT_IDLE, .is_cut = true, .is_uncertain = true},
        {1, .thread = WAIT_IDLE, .line_of_other = 19, .stuck = true},
        {1, .thread = WAIT_IDLE, .line_of_other = 21, .is_uncertain = true},
        {1, .thread = WAIT_RUNNING, .is_uncertain = true},
        {2, .thread = WAIT_RUNNING, .stuck = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_GRAPH struct wait_graph graph = {0};
        CLEANUP(task_snapshot_free) struct task_snapshot first = {0};
        CLEANUP(task_snapshot_free) struct task_snapshot second = {.is_cut = cases[i].is_cut};
        const struct program_frame other = {.function = worker, .line = cases[i].line_of_other};
        add_goroutines(&first, cases[i].locks);
        add_goroutines(&second, cases[i].locks);
        second.waits.items[500].turns = cases[i].turns_of_one;
        second.waits.count -= cases[i].lacks_one;
        task_snapshot_add_other(&second, (struct program_stack){.frames = &other, .depth = 1});
        add_thread(&graph, 1, cases[i].thread, 0);
        task_locks_judge(&graph, 0, &first, &second, SECOND_NS);
        wait_graph_solve(&graph, 1);

        const struct finding *finding = graph.findings.items;
        assert_int_equal(graph.waiters.count, 1 + cases[i].locks);
        assert_int_equal(graph.waiters.items[1].tasks.count, 1000);
        assert_true(graph.findings.count == 1 && !finding->deadlock);
        assert_int_equal(finding->stuck, cases[i].stuck);
        assert_int_equal(finding->guess, cases[i].stuck);
        assert_int_equal(finding->is_uncertain, cases[i].is_uncertain);
    }
}

TEST(a_process_that_was_left_out_is_named)
{
    struct wait_analysis analysis = {0};
    AUTO_BUFFER struct buffer out = {0};
    add_thread(&analysis.graph, 1, WAIT_IDLE, 0)->runtime.answer = ANSWER_LEFT_OUT;
    wait_graph_solve(&analysis.graph, 0);
    why_write_text(&out, &analysis);
    wait_graph_free(&analysis.graph);
    assert_non_null(strstr(out.data, "Nothing is known to be stuck.\n\nNote: There was no time"));
    assert_non_null(strstr(out.data, " in process 1 (p). "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_are_told_by_their_place_in_the_kernel),
        cmocka_unit_test(a_lock_wait_is_told_by_its_call),
        cmocka_unit_test(other_data_is_no_condition_variable_and_no_thread),
        cmocka_unit_test(only_what_looks_like_a_mutex_has_an_owner),
        cmocka_unit_test(a_chain_leads_to_its_root),
        cmocka_unit_test(a_cycle_is_a_deadlock_even_of_idle_waits),
        cmocka_unit_test(a_wait_for_input_is_idle_only_if_its_chain_reaches_something_independent),
        cmocka_unit_test(a_cycle_through_a_guess_is_called_one),
        cmocka_unit_test(threads_stuck_alike_are_one_group),
        cmocka_unit_test(every_stuck_thread_is_in_one_finding),
        cmocka_unit_test(a_runtime_lock_is_stuck_only_if_its_owner_is),
        cmocka_unit_test(a_cycle_of_runtime_locks_is_a_deadlock_while_each_wait_lasts),
        cmocka_unit_test(an_inferred_owner_is_called_probable),
        cmocka_unit_test(goroutines_are_stuck_if_none_has_moved_and_no_owner_is_likely),
        cmocka_unit_test(a_process_that_was_left_out_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
