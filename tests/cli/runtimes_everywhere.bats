#!/usr/bin/env bats
# The frames of language runtimes in the tools that take a stack at an event or a sample.
# shellcheck disable=SC2016,SC2154
# shellcheck source=tests/runtimes.bash
source "$BATS_TEST_DIRNAME/../runtimes.bash"
# shellcheck source=tests/sched.bash
source "$BATS_TEST_DIRNAME/../sched.bash"

# A prefix that hides the kernel's BTF, without which nothing uses BPF.
without_bpf=(unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf 2>/dev/null; exec "$@"' sh)

# Sets `program` to a copy that any user can read.
use_program() {
    need_runtime "$1"
    program=$work/$2
    install -m 644 "$programs/$2" "$program"
}

use_python() {
    use_program python3 alternate.py
    python=("$runtime_bin/python3" "$program")
}

line_of() {
    grep -n -m 1 -- "$1" "$program" | cut -d : -f 1
}

# usage: trace_gated TOOL [OPTION]... -- COMMAND...: the tool follows a workload from gate to gate.
trace_gated() {
    local tool=()
    while [ "$1" != -- ]; do tool+=("$1") && shift; done
    rm -f gate && mkfifo gate
    start "${@:2}" gate
    attach "${tool[@]}" "$pid"
    : >gate
    eventually grep -q '^done' "$log"
    kill "$job"
    wait "$job"
    : >gate
}

# usage: events_hold COUNT TEST <JSON. The test can use `words`, the parts of the path that was asked
# for, and `own`, the stack's frames of a runtime, from that of the program.
events_hold() {
    jq -c 'select(.path // "" | startswith("/auscult-none/")) | {path, stack}' >events
    echo "$(wc -l <events) events"
    [ "$(wc -l <events)" -eq "$1" ]
    sort -u events | holds 'def words: .path | split("/")[2:]; def is($name): .function | test("(^|[.:#])\($name)$");
        def own: [.stack[] | select(.runtime and (.file // "" | test("(?i)alternate|compiled|<string>|eval")))
            | select(.function | test("exist") | not)];
        '"$2"
}

# usage: are_alternating COUNT [TEST] <JSON: each is in the function that its path names, on the right line.
are_alternating() {
    events_hold "$1" 'words[0] as $name | '"${2:-true}"' and (own[0] | is($name) and
        .line == {left: '"$(line_of /auscult-none/left)"', right: '"$(line_of /auscult-none/right)"'}[$name])'
}

# The same for the mode `calls`, where the caller's line is known too.
# Its calls fit into the kernel's buffer with all their stacks, so none is lost however slow we are.
are_all_calls() {
    are_alternating 600 'own[1].line == {left: '"$(line_of 'calls left')"', right: '"$(line_of 'calls right')"'}[$name]'
}

# usage: are_compiled <JSON: each path has the name and the line of code that was freed at once.
are_compiled() {
    events_hold 300 'words as [$name, $line] | own[0] | is($name) and .line == ($line | tonumber)'
}

# usage: fsusage_sees MODE COMMAND...: into `out`, by `source`.
fsusage_sees() {
    trace_gated fsusage --source "$source" --stacks --json -f pathname --path /auscult-none -- "${@:2}" "$1"
}

check_calls() {
    fsusage_sees calls "${command[@]}"
    are_all_calls <out
}

check_compiled() {
    fsusage_sees compiled "${command[@]}"
    are_compiled <out
}

check_threads() {
    fsusage_sees threads "${command[@]}"
    are_alternating 100 <out
}

check_forks() {
    fsusage_sees forks "${command[@]}"
    are_alternating 20 <out
}

# From Ruby 3.4 on, the function has its class, which is named like it.
check_siblings() {
    fsusage_sees siblings "${command[@]}"
    events_hold 20 'words[:1] == (own[0].function | ascii_downcase | ltrimstr("main::") | split("#") | unique)' <out
}

# usage: with_each_check CHECK...
with_each_check() {
    local check
    for check; do
        rm -rf "$work/bpf" "$work/ptrace"
        with_each_source "check_$check" bpf ptrace
    done
}

@test "fsusage gives each of Python's calls its function and line, also in new threads, forks and freed code" {
    use_python
    command=("${python[@]}")
    with_each_check calls threads forks siblings compiled
}

check_probe() {
    need_bpf
    trace_gated probe --json --stack "pid:$1:entry" -- "${command[@]}" calls
    jq -sc 'range(length) as $i | .[$i] | .path = "/auscult-none/" + ["left", "right"][$i % 2]' out | are_all_calls
}

# usage: check_probe_of_call PATTERN: for system calls whose first or second argument is the path.
check_probe_of_call() {
    need_bpf
    trace_gated probe --json --stack --fields 'str(arg0),str(arg1)' "syscall::$1:entry" -- "${command[@]}" calls
    jq -c '.path = first(.arg0, .arg1 | strings | select(startswith("/auscult")))' out | are_all_calls
}

# usage: check_systrace CALL: it has no paths, but the calls alternate.
# Its ring need not hold the stacks of all.
check_systrace() {
    need_source tracefs
    trace_gated systrace --omit disk --quiet --record recording --stacks=calls -- "${command[@]}" calls
    lists '[.[] | select(.event == "call" and (.call | test("'"$1"'"))) | .stack[]?.function // ""] |
        (map(sub(".*[.:#]"; "") | select(. == "left" or . == "right"))[:10] == [range(5) | "left", "right"])
        and all(. != "[call_stub]")'
}

@test "fsusage, probe and systrace give each of Node's calls its function" {
    use_program node alternate.js
    command=("$runtime_bin/node" "$program")
    with_each_check calls
    check_probe libc.so.6:access
    check_systrace access
}

@test "fsusage, probe and systrace give each of Java's calls its method" {
    use_program javac Alternate.java
    "$runtime_bin/javac" "$program"
    command=("$runtime_bin/java" -XX:-UsePerfData -cp "$work" Alternate)
    with_each_check calls
    check_probe libjava.so:Java_java_io_UnixFileSystem_getBooleanAttributes0
    check_systrace stat
}

@test "fsusage, probe and systrace give each of Ruby's calls its method, also in new threads, forks and freed code" {
    use_program ruby alternate.rb
    command=("$runtime_bin/ruby" "$program")
    with_each_check calls threads siblings compiled
    check_probe_of_call '*stat*'
    check_systrace stat
}

@test "fsusage, probe and systrace give each of PHP's calls its function, also in forks and freed code" {
    use_program php alternate.php
    command=("$runtime_bin/php" "$program")
    with_each_check calls compiled
    ! "$runtime_bin/php" -m | grep -q pcntl || with_each_check siblings
    check_probe_of_call '*access*'
    check_systrace access
}

@test "fsusage, probe and systrace give each of Perl's calls its sub, also in forks and freed code" {
    use_program perl alternate.pl
    command=("$runtime_bin/perl" "$program")
    with_each_check calls siblings compiled
    check_probe_of_call '*stat*'
    check_systrace stat
}

@test "fsusage, probe and systrace give each of Go's calls its function" {
    use_program go alternate.go
    GOCACHE=${RUNTIME_ROOT:-$work}/go-cache "$runtime_bin/go" build -o alternate "$program"
    command=("$work/alternate")
    with_each_check calls
    check_probe_of_call faccessat
    check_systrace access
}

@test "calls keep their frames when the process has ended before they are read" {
    need_bpf
    use_python
    mkfifo gate
    start "${python[@]}" compiled gate
    attach fsusage --stacks --json -f pathname --path /auscult-none "$pid"
    kill -STOP "$(tracer_of "$job")"
    : >gate
    eventually grep -q '^done' "$log"
    : >gate
    eventually has_ended "$pid"
    kill -CONT "$(tracer_of "$job")"
    wait "$job"
    are_compiled <out
}

@test "the calls of a command have the program's frames, or else a mark" {
    need_bpf
    use_python
    fsusage --stacks --json -f pathname --output out -- "${python[@]}" calls >/dev/null
    events_hold 600 'words[0] as $name | (own[0] // {function: ""} | is($name)) or
        (own == [] and any(.stack[]; .function == "[program'\''s frames not seen]"))' <out
}

check_exec() {
    mkfifo gate
    trace_gated fsusage --source "$source" --stacks --json -f exec -- "$runtime_bin/python3" -c 'import os, subprocess, sys
def spawn(): subprocess.run("/bin/true")
print("ready", os.getpid(), flush=True); open(sys.argv[1]).read(); spawn(); print("done", flush=True); open(sys.argv[1])'
    jq -c 'select(.call == "execve")' out | holds 'any(.stack[]; .function == $wanted)' \
        --arg wanted "$([ "$source" = bpf ] && echo spawn || echo "[program's frames not seen]")"
}

@test "an exec says which line has started it, or by ptrace that this is unknown" {
    need_runtime python3
    with_each_source check_exec bpf ptrace
}

check_blocked() {
    mkfifo gate
    start sh -c 'exec "$@" calls gate' sh "${python[@]}"
    attach fsusage --source "$source" --stacks --json "$pid"
    eventually grep -q '"blocked": *true' out
    kill "$job"
    wait "$job"
    jq -c 'select(.blocked)' out | holds 'any(.stack[]; .function == "pass_gate")'
}

@test "a call that was blocked before fsusage came has the program's frames" {
    use_python
    with_each_source check_blocked bpf ptrace
}

@test "fsusage hides the interpreter unless --native is given, also in a recording" {
    need_source ptrace
    use_python
    fsusage --source ptrace --stacks --path /auscult-none --record recording --output out -- "${python[@]}" calls >/dev/null
    grep -q " <- left (in \[python\]) alternate.py:$(line_of /auscult-none/left) <- calls " out
    run -1 grep -q _PyEval_EvalFrameDefault out
    fsusage --replay recording --native | grep -q ' <- left .* <- _PyEval_EvalFrameDefault '
    fsusage --replay recording --json | are_all_calls
    fsusage --replay recording --json --native | events_hold 600 'any(.stack[]; .function == "_PyEval_EvalFrameDefault")'
}

@test "probe gives each hit its function and line, and counts by the frames that it shows" {
    need_bpf
    use_python
    for descriptor in syscall::access:entry pid:libc.so.6:access:entry; do
        [ "$(uname -m)" = x86_64 ] || [[ $descriptor == pid* ]] || continue
        trace_gated probe --json --stack --fields 'str(arg0)' "$descriptor" -- "${python[@]}" calls
        jq -c '.path = .arg0' out | are_all_calls
    done
    trace_gated probe --json --by stack "$descriptor" -- "${python[@]}" calls
    holds '[.rows[] | .count] == [300, 300] and all(.rows[].stack[]; .function != "_PyEval_EvalFrameDefault")' <out
    trace_gated probe --json --native --by stack "$descriptor" -- "${python[@]}" calls
    holds 'all(.rows[]; any(.stack[]; .function == "_PyEval_EvalFrameDefault"))' <out
}

# usage: sleeps_hold EVENT TEST [OPTION]...: for the list of sleeps, each with `wanted` and `found`.
sleeps_hold() {
    lists 'map(select(.event == "'"$1"'" and (.call | test("nanosleep|select"))?) |
        .wanted = (if .call | test("select") then ["sleep_right", '"$(line_of 'select.select')"']
            else ["sleep_left", '"$(line_of 'time.sleep(seconds)')"'] end) |
        .found = (first(.stack[]? | select(.runtime) | [.function, .line]) // null)) | '"$2" "${@:3}"
}

@test "systrace gives each call and each sleep its function and line" {
    need_bpf
    need_source tracefs
    use_python
    trace_gated systrace --omit disk --quiet --record recording --stacks=blocking,calls -- "${python[@]}" sleeps
    sleeps_hold call 'length == 200 and all(.found == .wanted)'
    sleeps_hold blocked 'length > 0 and all(.found == .wanted)'
    sleeps_hold call 'all(.[].stack[]; .module // "" | contains("python3") | not)'
    sleeps_hold call 'all(any(.stack[]; .module // "" | contains("python3")))' --native
    systrace --replay recording --events | grep -q " < sleep_left (alternate.py:$(line_of 'time.sleep(seconds)')) < "
}

@test "without BPF systrace has the frames of a thread that still sleeps, and marks the others" {
    need_namespace
    need_source tracefs
    use_python
    "${without_bpf[@]}" systrace --omit disk --quiet --record recording --stacks -- \
        sh -c '"$@" sleeps; "$@" naps' sh "${python[@]}" >/dev/null 3>&-
    sleeps_hold blocked 'any(.found == .wanted) and any(.found == null) and all(.found == .wanted or
        (.found == null and any(.stack[]; .function == "[program'\''s frames not seen]")))'
}

# usage: libraries_are_right PERCENT <FOLDED: no native function is under the wrong one of the
# program's, and at least so many of the samples have both.
libraries_are_right() {
    awk -v least="$1" '{ all += $NF }
        /busy_left .*crc32/ || /busy_right .*strspn/ { right += $NF }
        /busy_left .*strspn/ || /busy_right .*crc32/ { wrong += $NF; print }
        END { print right + 0, "right and", wrong + 0, "wrong of", all; exit wrong || right < 100 || right * 100 < all * least }'
}

@test "with BPF or ptrace, a running thread's native calls are under the line that made them" {
    need_bpf
    use_python
    start "${python[@]}" libraries
    for source in perf ptrace; do
        sample_cpu_time 40 sample --source "$source" "$pid" 100
        grep -v '\[running' out | libraries_are_right 70
    done
}

@test "prof has those frames also in a process that had inherited its events before there was BPF" {
    need_bpf
    use_python
    start prof record -o recording -- sh -c '"$@"; true' sh "${python[@]}" libraries
    started+=("$pid")
    works_for "$pid" 60
    kill "$pid"
    wait "$job"
    prof report recording --format folded | grep busy_ | libraries_are_right 70
    prof report recording --format folded | awk '{ all += $NF } /busy_/ { seen += $NF } END { print seen, "of", all; exit seen < all / 2 }'
}

# Going to sleep and waking take tens of microseconds in each round of two milliseconds' work. To
# read the frames late without a check would charge a quarter or more of the samples to the sleep.
@test "without BPF, CPU time is not charged to the line where the thread has since blocked" {
    need_namespace
    need_user_sampling
    use_python
    start "${as_user[@]}" "${python[@]}" bursts
    for prefix in as_user without_bpf; do
        declare -n words=$prefix
        : >err
        background "${words[@]}" prof record --verbose -o "$prefix" "$pid" 2>>err
        eventually grep -q 'attached to' err
        works_for "$pid" 60
        kill "$job"
        wait "$job"
        prof report "$prefix" --format folded | awk '/;work / { work += $NF } /;rest / { rest += $NF }
            END { print work + 0, "at work and", rest + 0, "at rest"; exit work < 50 || rest > work / 10 }'
    done
}

@test "a compiled pattern of PHP's gets no hint about perf maps" {
    need_runtime php
    "$runtime_bin/php" -r 'exit(PCRE_JIT_SUPPORT ? 0 : 1);' || skip "it needs PCRE's JIT"
    start "$runtime_bin/php" -r 'echo "ready " . getmypid() . "\n"; while (true) preg_match("/(\w+ )+x\d/", str_repeat("ab ", 500) . "x");'
    shows_pattern() {
        sample "$pid" 0.1 >report && grep -q '???  (in .anonymous.)' report && grep -q '(in .php.)' report
    }
    eventually shows_pattern
    run -1 grep JIT report
}

@test "a native program loads no BPF in sample and prof" {
    need_bpf
    command -v strace >/dev/null || skip 'it needs strace'
    use_python
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
    strace -f -e trace=bpf -o native prof record -o recording -- hotspots 0.1 >/dev/null
    run -1 grep -q 'bpf(' native
    strace -f -e trace=bpf -o interpreted prof record -o recording -- "${python[@]}" naps >/dev/null
    grep -q BPF_PROG_LOAD interpreted
}

@test "prof's reports, annotation, exports and view show the program's frames from a recording alone" {
    use_python
    cat >worker.py <<'END'
import threading, time
def crunch():
    while time.thread_time() < 0.2:
        sum(range(20000))
threading.Thread(target=crunch, name="a-name-that-is-too-long-for-the-kernel").start()
END
    chmod 644 worker.py
    prof record -o whole -- "$runtime_bin/python3" "$work/worker.py"
    prof record -o window --window 60 -- "$runtime_bin/python3" "$work/worker.py"
    for recording in whole window; do
        prof report "$recording" --format folded | grep -q ';crunch (worker.py:4) '
        prof report "$recording" --by thread | grep -q a-name-that-is-too-long-for-the-kernel
    done
    prof annotate whole crunch | grep -E '^\* .* 4 +sum\(range\(20000\)\)'
    prof diff whole window --json | grep -q crunch
    prof export whole --format pprof -o exported
    gunzip <exported | grep -aq worker.py
    open 120 30 'prof annotate --live whole crunch'
    shows ' 4 +sum\(range\(20000\)\)'
}
