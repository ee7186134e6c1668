#!/usr/bin/env bats
# CPython's frames, thread names, GIL, locks and tasks.
# shellcheck disable=SC2016,SC2154

load ../runtimes

python=$runtime_bin/python3

# usage: start_python PROGRAM MODE [PREFIX...]: from a copy, which any user can read.
start_python() {
    need_runtime python3
    cp "$programs/$1" .
    start "${@:3}" "$python" "./$1" "$2" dump
}

is_from() {
    "$python" -c "import sys; sys.exit(sys.version_info < (3, $1))"
}

# A prefix that makes a free-threaded build use its GIL.
with_gil() {
    "$python" -VV | grep -q free-threading && echo env PYTHON_GIL=1
}

# usage: weight PATTERN: the samples in `out` whose stack, without tid, files and lines, matches.
weight() {
    sed 's/-[0-9]*;/;/; s/ ([^()]*:[0-9]*)\([; ]\)/\1/g' out | grep -E "$1" | awk '{ sum += $NF } END { print sum + 0 }'
}

# usage: shows_stack PATTERN [OPTION]...
shows_stack() {
    sample --once --format folded "$pid" "${@:2}" >out
    [ "$(weight "$1")" -gt 0 ]
}

report_has() {
    sample --once "$pid" >out
    grep -E "$1" out && [ "$(wc -c <out)" -lt 12000 ]
}

# faulthandler's dump, as a sorted line for each thread, with its frames from the innermost.
dumped_threads() {
    sed -E 's/^  File "(.*\/)?(.*)", line ([0-9]+) in (.*)/\4 \2:\3;/; s/^(Current t|T)hread.*/@/' dump |
        tr -d '\n' | tr @ '\n' | grep . | sort
}

sampled_threads() {
    sample --once --json "$pid" | jq -r '.stacks[] | [.frames | reverse[] | select(.runtime)
        | "\(.function | sub(".*[.]"; "")) \(.file | sub(".*/"; "")):\(.line);"] | add' | sort
}

all_are_idle() {
    sample --once --json "$pid" | holds '[.threads[] | select(.running_samples == 0)] | length == 6' &&
        shows_stack '^MainThread;<module>;idle;(Event.)?wait;' && [ "$(weight 'waiting for the GIL')" -eq 0 ]
}

sorts_in_c='sorter;.*;ffi_call;.*;qsort[^;]*;.*;compare;(Event.)?wait;(Condition.)?wait;[^;]*(sem|futex)'

@test "blocked threads equal faulthandler's dump, have their names, and C's frames in their place" {
    need_runtime python3
    # shellcheck disable=SC2046
    start_python waiters.py idle $(with_gil)
    eventually all_are_idle
    sampled_threads >sampled
    [ "$(weight "^sorter;.*$sorts_in_c")" -eq 1 ]
    [ "$(weight 'PyEval|Py_RunMain|start_thread')" -eq 0 ]
    sample --once --json "$pid" | holds 'any(.threads[]; .name | endswith("kernel, and has a ☕"))'
    ! is_from 11 || grep -F 'Café.__init__.<locals>.<genexpr> (waiters.py:' out
    shows_stack ';Py_BytesMain;.*;_PyEval_EvalFrameDefault.*;<module>;' --native
    kill -USR1 "$pid"
    eventually grep -q 'in <module>' dump
    dumped_threads | diff - sampled
}

count_preemptions() {
    awk '/^nonvoluntary/ { print $2 }' "/proc/$pid/status"
}

# usage: sample_burn [PREFIX...]: into `out`, until that has enough for has_shop_shares. A sample of
# wall time would also stand for the waits for a CPU before it, which are long on a busy machine.
#
# Without BPF, the samples that have queued up for the sampler all get the frames of one moment, and
# are worth only one. So the sampler then shares the target's CPU, where each of its turns is one of
# the target's preemptions, and there have to be as many of those.
sample_burn() {
    local together=() preemptions=0
    if [ $# -gt 0 ] || [ "$(id -u)" -ne 0 ]; then
        pin_apart
        together=("${on_last[@]}")
        taskset -pc "${on_last[-1]}" "$pid"
        preemptions=$(($(count_preemptions) + 6100))
    fi
    for _ in {1..12}; do
        sample_cpu_time 170 "${together[@]}" "$@" sample "$pid" 600 0.25 --on-cpu
        cat out >>all
        cp all out
        [ "$(weight ';burn')" -lt 6100 ] || [ "$(count_preemptions)" -lt "$preemptions" ] || break
    done
}

@test "a busy thread has its shares and its lines" {
    start_python shop.py busy
    sample_burn
    has_shop_shares 'checkout \\(shop.py:31\\);price_items \\(shop.py:22\\);burn' \
        'checkout \\(shop.py:32\\);add_tax \\(shop.py:26\\);burn' <out
    sample "$pid" 0.5 >out
    grep -E 'await_orders  \(in \[python\]\)  shop.py:36$' out
    [ "$(wc -c <out)" -lt 12000 ]
}

@test "an ordinary user gets the shares too, and the frames also by ptrace" {
    need_user_sampling
    start_python shop.py busy "${as_user[@]}"
    sample_burn "${as_user[@]}"
    has_shop_shares 'checkout[^;]*;price_items[^;]*;burn' 'checkout[^;]*;add_tax[^;]*;burn' <out
    sample_cpu_time 20 "${as_user[@]}" sample "$pid" 100 --source ptrace --native
    [ "$(weight '_PyEval_EvalFrameDefault.*;<module>;(.*;)?checkout;(.*;)?price_items;(.*;)?burn')" -gt 0 ]
    [ "$(weight '^await_orders;.*;await_orders;')" -gt 0 ]
}

# On one CPU the target would stand still while it is read.
pin_apart() {
    local cpus
    read -ra cpus < <("$python" -c 'import os; print(*os.sched_getaffinity(0))')
    on_first=(taskset -c "${cpus[0]}") on_last=(taskset -c "${cpus[-1]}")
}

# usage: has_possible_stacks PREFIX...: of churn.py. By CPU time, each sample is one reading.
has_possible_stacks() {
    local whole=0 torn=0 impossible=0 counts
    for _ in {1..8}; do
        : >err
        background "$@" "${on_last[@]}" sample "$pid" 600 0.25 --on-cpu --verbose --json >out 2>>err
        eventually grep -q 'attached to' err
        works_for "$pid" 200
        kill "$job"
        wait "$job"
        "$python" churn.py check <out | tee verdict
        read -ra counts <verdict
        whole=$((whole + counts[0])) torn=$((torn + counts[1])) impossible=$((impossible + counts[2]))
        [ $((whole + torn)) -lt 6000 ] || break
    done
    [ $((whole + torn)) -ge 6000 ]
    [ $((impossible * 1000)) -lt $((whole + torn)) ]
    [ "$whole" -gt "$(is_from 11 && echo "$torn" || echo 200)" ]
}

@test "fewer than 1 in 1,000 stacks is impossible amid short calls, generators and C calls" {
    need_runtime python3
    need_user_sampling
    pin_apart
    start_python churn.py run "${as_user[@]}" "${on_first[@]}"
    has_possible_stacks "${as_user[@]}"
    [ "$(id -u)" -ne 0 ] || has_possible_stacks
}

@test "a running thread's native frames are joined where they are of the same line" {
    need_runtime python3
    need_user_sampling
    start "${as_user[@]}" "$python" -c 'import ctypes, os
def search(text):
    while True: libc.memchr(text, 1, 10**7)
libc = ctypes.CDLL(None)
print("ready", os.getpid(), flush=True)
search(bytes(10**7))'
    sample_cpu_time 30 "${as_user[@]}" sample "$pid" 100
    [ $(($(weight ';search;.*;ffi_call;') * 2)) -gt "$(weight ';search')" ]
}

@test "a function that gets the address of a freed one has its own name" {
    need_user_sampling
    start_python recompile.py run "${as_user[@]}"
    # By CPU time, each sample is one reading.
    collect_samples 1000 ';run_(east|west)' 50 "${as_user[@]}" sample "$pid" 100 0.5 --on-cpu
    [ "$(weight ';run_east;east')" -gt 50 ]
    [ "$(weight ';run_west;west')" -gt 50 ]
    [ $(($(weight ';run_east;west|;run_west;east') * 200)) -lt "$(weight ';run_(east|west)')" ]
}

@test "the report says who holds the GIL and who waits for it" {
    need_runtime python3
    # shellcheck disable=SC2046
    start_python waiters.py gil $(with_gil)
    eventually shows_stack '^spinner;.*;ffi_call;.*sleep'
    eventually report_has 'Waiting for the GIL: Thread_[0-9]+ \(starved\)'
    grep -F '[waiting for the GIL]  from starved  (in [python])' out
    grep -E 'Holding the GIL: Thread_[0-9]+ \(spinner\)' out
    eventually shows_stack '^starved;.*;\[waiting for the GIL\];[^;]*pthread_cond_'
}

all_rivals_are_in() {
    shows_stack "^rival;.*;$1" && [ "$(weight "^rival;.*;$1")" -eq 20 ]
}

# Their stacks are kept over the wake-ups at which they do not get it.
@test "threads that compete for the GIL get a new stack once they have had it" {
    need_runtime python3
    # shellcheck disable=SC2046
    start_python waiters.py rivals $(with_gil)
    eventually all_rivals_are_in before
    background sample "$pid" 100 --verbose --format folded >whole 2>err
    eventually grep -q 'attached to' err
    touch move
    eventually all_rivals_are_in after
    works_for "$pid" 50
    kill "$job"
    wait "$job"
    [ "$(grep ';after .*waiting for the GIL' whole | cut -d';' -f1 | sort -u | wc -l)" -eq 20 ]
}

# usage: waits_are LINE...: what ptop finds, as "WAITER: HOLDER", with a ? for a holder that it guesses.
waits_are() {
    ptop --why "$pid" --json | jq -r '.findings[].waits[] | select(.wait != "idle")
        | "\(.threads[].thread_name): \(.holders | map(.thread_name + if .guess then "?" else "" end) | add)"' |
        sort -u | diff - <(printf '%s\n' "$@")
}

@test "a lock's owner is known, or inferred from a with block that is still open" {
    need_namespace
    start_python waiters.py locks
    eventually waits_are 'joins: joined' 'wants bare: null' 'wants condition: has condition?' \
        'wants guarded: has guarded?' 'wants lock: has lock?' 'wants rlock: has rlock'
    start_python shop.py deadlock
    eventually waits_are 'refund: restock?' 'restock: refund?'
    report_has 'probably held by'
}

@test "waits for work are idle" {
    need_namespace
    start_python waiters.py idle
    eventually all_are_idle
    ptop --why "$pid" --json | holds '.findings[0] | .stuck == false and all(.waits[]; .wait == "idle")'
}

unknown_waits_are() {
    ptop --why "$pid" --json | jq -r '.findings[].waits[] | select(.wait == "unknown") | .threads[].thread_name' |
        sort -u | diff - <(printf '%s\n' "$@")
}

@test "waits for a result or a semaphore are not idle" {
    start_python waiters.py results
    eventually unknown_waits_are 'for '{all,any,exception,imap,map,result,semaphore}
}

@test "a thread that gets the pthread_t of an ended one has its name" {
    start_python waiters.py successor
    eventually shows_stack '^MainThread;<module>;successor;[^;]*(sleep|select)'
    eventually shows_stack '^successor;.*wait;'
}

@test "asyncio's suspended tasks are listed with what they await" {
    start_python waiters.py tasks
    eventually report_has '^    1000 1000 tasks \[awaits sleep\]: Task-[0-9]+, '
    eventually report_has '^    1 task Task-[0-9]+ \[awaits (Queue.)?get\]'
    grep -F '1 task boss [awaits task scan]' out
    grep -F '1 task Task-1 [awaits gather]' out
    shows_stack '^1000 tasks.*;fetch;sleep 1000$'
    grep -E ";scan \(waiters.py:$(grep -n 'async for' waiters.py | cut -d: -f1)\);rows [^;]*;(Queue.)?get " out
    [ "$(grep -cE '^(1000 )?task' out)" -eq 4 ]
}

@test "a very deep stack keeps its innermost frames, and says that it is cut" {
    start_python waiters.py deep
    eventually shows_stack ';\[stack cut\];(descend;){500,}[^;]*(sleep|select)'
}

# To copy so many frames takes many times the budget for a sample. The frames of the other samples are
# read afterwards, often when the thread is on another line, which leaves a mark.
@test "BPF copies a deep stack only for some samples, and the others get their frames too" {
    need_runtime python3
    need_root
    start "$python" -c 'import os
def descend(depth):
    if depth: descend(depth - 1)
    print("ready", os.getpid(), flush=True)
    while True:
        depth = sum(range(20))
        depth = max(range(20))
descend(400)'
    sample_cpu_time 100 sample "$pid" 100 --on-cpu --native
    [ $(($(weight ';descend;.*native frames not seen') * 10)) -gt "$(weight ';descend')" ]
}

@test "the trampolines of -X perf do not double the frames" {
    need_runtime python3
    is_from 12 || skip 'it needs Python 3.12 or later'
    cp "$programs/shop.py" .
    start "$python" -X perf shop.py busy
    eventually shows_stack ';py::await_orders:' --native
    shows_stack '^await_orders;Thread._bootstrap;Thread._bootstrap_inner;Thread.run;await_orders;'
    rm "/tmp/perf-$pid.map"
}

@test "a forked child and a subinterpreter have their frames" {
    start_python waiters.py forked
    eventually grep -q '^child ' "$log"
    pid=$(sed -n 's/^child //p' "$log")
    started+=("$pid")
    eventually shows_stack ';<module>;forked;descend;'
    start_python waiters.py nested
    eventually shows_stack '^MainThread;<module>;nested;(.*;)?<module>;doze;'
}

@test "a program in its own PID and mount namespace is read from outside" {
    need_namespace
    start_python waiters.py idle unshare --pid --fork --mount-proc --kill-child
    pid=$(tr -d ' ' <"/proc/$job/task/$job/children")
    eventually shows_stack "^sorter;.*$sorts_in_c"
}

@test "a recording has the functions and lines after the program has gone" {
    start_python shop.py busy
    background prof record --verbose -o shop.recording "$pid" 2>err
    eventually grep -q 'attached to' err
    works_for "$pid" 30
    kill -KILL "$pid"
    wait "$job"
    rm shop.py
    prof report shop.recording --format folded >out
    grep -F 'checkout (shop.py:31);price_items (shop.py:22);burn (shop.py:17)' out
}

@test "an unknown version gets native frames and a note" {
    need_sampling
    cc -rdynamic -o python -x c - <<<'#include <stdio.h>
        #include <unistd.h>
        const unsigned long Py_Version = 0x036300f0;
        char _PyRuntime[4096];
        void PyEval_EvalFrameEx(void) { pause(); }
        int main(void) { printf("ready %d\n", getpid()); fflush(stdout); PyEval_EvalFrameEx(); }'
    start ./python
    eventually shows_stack ';main;PyEval_EvalFrameEx;pause' 2>err
    [ "$(sort -u err)" = 'sample: Python 3.99 is not known, so its frames are native' ]
}

@test "damaged memory costs only frames" {
    start_python waiters.py idle
    eventually all_are_idle
    survives_mangled_memory "${MANGLE_ROUNDS:-60}"
    start_python waiters.py locks
    eventually shows_stack '^joins;.*join;'
    survives_mangled_memory "${MANGLE_ROUNDS:-60}"
    start_python waiters.py tasks
    eventually shows_stack '^1000 tasks'
    survives_mangled_memory $((${MANGLE_ROUNDS:-60} / 3))
}
