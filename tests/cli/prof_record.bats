#!/usr/bin/env bats
# prof record and prof stat: whom, by what and when.
# shellcheck source=tests/prof.bash
source "$BATS_TEST_DIRNAME/../prof.bash"

@test "a command's shares and time are right, with whole stacks, for root and for a user" {
    for who in '' "${as_user[*]}"; do
        [ -z "$who" ] || need_user_sampling
        need_sampling
        rm -f prof.recording
        # shellcheck disable=SC2086
        $who prof record -i 0.5 -n 3200 -- hotspots 60 >said 3>&-
        kill "$(sed -n 's/^ready //p' said)"
        [ "$(stat -c %a prof.recording)" = 600 ]
        # shellcheck disable=SC2046
        has_hotspots_shares $(prof report --json | jq 'INDEX(.rows[]; .name) | .hot_sixty, .hot_thirty, .hot_ten | .total_samples')
        reports '.samples == 3200 and
            row("descend").total_samples >= row("hot_thirty").total_samples and row("descend").total_percent < 45 and
            row("main").total_ns == row("main").total_samples * 500000 and .event == "cpu-time"'
        prof report --format folded | grep -Eq '^hotspots-[0-9]+;_start;.*;main;(descend;){20}hot_thirty [0-9]+$'
    done
    record -- habits multiplying 500
    reports '.samples + .lost > 400 and .samples < 700'
}

@test "children and threads are followed across exec, and a command's status is passed on" {
    need_sampling
    run -7 prof record -- bash -c 'habits dividing 100 & habits adding 100; wait
        for ((i = 0; i < 40000; i++)); do :; done; exec sh -c "habits plain 100; exit 7"'
    reports '[.rows[] | select(.name | startswith("habits"))] | length == 3' --by process
    reports 'row("dividing").self_samples > 0 and row("adding").self_samples > 0 and row("plain").self_samples > 0' --process habits
    reports '.rows | any(.function == "execute_command") and all(.function != "dividing")' --process bash
}

@test "stacks in the loader are whole" {
    record --no-kernel -e page-faults --period 1 -- true
    prof export --no-inline >out
    cat out
    # The kernel copies no stack in the exec, or while the page at the stack pointer is not mapped yet.
    # How often that is depends on the stack's random address, but it never leaves a second frame.
    [ "$(grep -c '\[stack cut\];.*;' out)" -eq 0 ]
    grep -Eq '^true-[0-9]+;[^[;]+;[^;]+;' out
    # The first fault is at the loader's entry, which has no caller.
    grep -Eq '^true-[0-9]+;(\?+@ld-[^;]+|_start) [0-9]+$' out
}

@test "running processes are taken by pid or name, with the children that they have" {
    start hotspots 60
    first=$pid
    start sh -c 'habits adding 60000; :'
    started+=("$pid")
    record -t 0.5 "$first" "$job" hotspots
    reports "([.rows[].pid] | sort) == ([$first, $pid] | sort) and all(.rows[]; .self_samples < 600)" --by process
    state_is "$pid" R
}

@test "with all states, each thread's time adds up to the run's" {
    start hotspots 60 3
    record --all-states -t 0.6 "$pid"
    # shellcheck disable=SC2016
    reports '.elapsed_ns as $all | .all_states and (.rows | length == 4 and all(.total_ns > $all * 0.6 and .total_ns < $all * 1.1))' --by thread
    reports 'row("idle_waiter").total_percent | . > 70 and . < 80'
    prof report --timeline | grep -Eq '^[0-9]+ hotspots +\| *\.{30}'
    record -t 0.2 "$pid"
    reports 'row("idle_waiter") == {} and row("hot_sixty") != {}'
}

@test "the kernel's frames have names and no addresses, unless they are left out" {
    need_root
    record -- dd if=/dev/zero of=/dev/null bs=1M count=4000 status=none
    reports '[.rows[] | select(.module == "[kernel]")] | any(.function != null) and all(.offset == null)' --by function,instruction
    prof annotate --json | holds '.function != "" and (.instructions | length > 0)'
    record --no-kernel -- dd if=/dev/zero of=/dev/null bs=1M count=4000 status=none
    reports 'all(.rows[]; .module != "[kernel]") and .samples > 10'
}

@test "without perf events, ptrace gives the same" {
    start hotspots 60
    record --source ptrace -t 0.5 "$pid"
    reports '.source == "ptrace" and row("hot_sixty").self_samples > row("hot_ten").self_samples'
    refuses 2 'ptrace samples only processes, and only by time' prof record --source ptrace -e page-faults "$pid"
}

@test "a delay, a time limit and a sample limit" {
    start hotspots 60
    record --delay 0.4 -t 0.3 "$pid"
    reports '.samples == 0' --to 0.39
    # Each CPU has a clock of its own, which may have been about to fire at the start.
    reports ".samples > 0 and .samples <= 300 + $(nproc) and .elapsed_ns >= 700000000"
    record -t 0.05 --all-states "$pid"
    reports '.elapsed_ns == 50000000'
    record -n 123 "$pid"
    reports '.samples == 123'
    record -n 50 --all-states "$pid"
    reports '.samples == 50'
    state_is "$pid" R
}

@test "a time limit keeps no sample from the time that attaching takes" {
    # The first thread is sampled from the moment that it is attached, long before the last.
    start hotspots 60 3000
    for delay in '' --delay=0.01; do
        record $delay -t 0.05 "$pid"
        reports ".samples <= 50 + $(nproc)"
    done
}

@test "SIGUSR1 begins and pauses, and while paused nothing is attached" {
    start hotspots 60
    start_recording --paused "$pid"
    has_events() { find "/proc/$job/fd" -lname '*perf_event*' | grep -q .; }
    has_none() { ! has_events; }
    has_none
    for _ in 1 2; do
        works_for "$pid" 20
        kill -USR1 "$job"
        eventually has_events
        works_for "$pid" 20
        kill -USR1 "$job"
        eventually has_none
    done
    kill "$job"
    wait "$job"
    prof report --timeline | grep -Eq '\| +[1-9][1-9 ]*[1-9]  +[1-9][1-9 ]*\|'
    reports 'any(.notes[]; contains("lost its parent"))'
}

@test "a window keeps the latest stretch, and saves it on a signal and at the end" {
    record --window 0.3 -- habits phases 900
    reports 'row("first_phase") == {} and row("second_phase").self_samples > 20'
    reports '.rows[0].name | startswith("habits")' --by process
    prof annotate | grep -q '^second_phase  (in habits)'

    start hotspots 60
    start_recording --window 0.2 -o flight "$pid"
    echo precious >flight.1
    works_for "$pid" 100
    kill -USR2 "$job"
    eventually grep -q 'saved .* in flight.2' err
    reports 'row("hot_sixty").self_samples > 0 and .samples < 900' flight.2
    [ "$(cat flight.1)" = precious ] && [ ! -e flight ]
    kill "$pid"
    wait "$job"
    reports '.samples > 0' flight
}

@test "a recording goes through a pipe, and a command's output does not get into it" {
    need_sampling
    prof record -o - -- habits adding 100 2>err | reports 'row("adding").self_samples > 0' -
    grep -q '^ready' err
    start hotspots 60
    prof record -o - "$pid" | head -c 1 >/dev/null
}

@test "a pipe's reader may take its time" {
    need_sampling
    prof record -o - -- sh -c 'node -e "for (let i = 0; i < 3e4; i++) JSON.parse(JSON.stringify(process.versions))"; touch over' |
        { eventually test -e over && sleep 3 && cat >prof.recording; }
    [ "$(stat -c %s prof.recording)" -gt 65536 ]
    reports 'all(.notes[]; contains("cut short") | not)'
}

@test "a descendant that loses its parent during a pause is still sampled" {
    mkfifo leave
    start sh -c '(habits adding 60000 & read -r _ <leave); exec sleep 60'
    started+=("$pid")
    root=$job
    start_recording --paused "$root"
    echo >leave
    eventually grep -q sleep "/proc/$root/comm"
    kill -USR1 "$job"
    eventually sh -c 'prof report 2>&1 | grep -q adding'
}

@test "a loss at the very end is recorded too, and not put down to brief threads" {
    start hotspots 60
    start_recording "$pid"
    kill -STOP "$job"
    works_for "$pid" 100
    kill -KILL "$pid"
    eventually has_ended "$pid"
    kill -CONT "$job"
    wait "$job"
    reports '.lost > 100 and .notes == []'
    run -1 prof diff prof.recording prof.recording --fail-above 5
    [[ $output == *'too much of prof.recording is missing'* ]]
}

@test "a recorder that is killed leaves what it had, with its names" {
    start hotspots 60
    start_recording "$pid"
    eventually sh -c 'prof report 2>&1 | grep -q hot_sixty'
    kill -KILL "$job"
    # For a moment its writer still has the file open.
    eventually reports 'row("hot_sixty").self_samples > 0 and any(.notes[]; contains("cut short"))'
    prof annotate prof.recording hot_sixty | grep -F 'SPIN(6 * tenth)'
    state_is "$pid" R
}

@test "a loss is recorded, and shown where it was" {
    # The kernel tells of a loss before the next record on the same CPU, or else only at the end.
    start taskset -c "$(cut -d' ' -f39 /proc/self/stat)" hotspots 60
    start_recording "$pid"
    kill -STOP "$job"
    works_for "$pid" 50
    kill -CONT "$job"
    eventually grep -q 'events lost' err
    kill "$job"
    wait "$job"
    reports '.lost > 100'
    prof report | grep -Eq '^Doubts: .*[0-9]+ perf records lost'
    prof report --timeline | grep -Eq '^records lost +\| +!'
    prof export 2>&1 >/dev/null | grep -q 'were lost'
}

@test "time that brief processes hide from the clock is owned up to" {
    record -i 20 -- sh -c "for i in \$(seq 200); do $(command -v habits) adding 4; done"
    reports 'any(.notes[]; contains("gave no sample"))'
    record -- habits adding 300
    reports '.notes == [] or .lost > 0'
}

@test "page faults are sampled, by a period or at about 1,000 a second, and counted" {
    record -e page-faults --period 100 -- habits faulting 5000
    reports '.event == "page-faults" and (row("touch_pages") | (.self_events | . >= 4800 and . <= 5100) and .self_events == .self_samples * 100)'
    record -e page-faults -- habits faulting 200000
    # The sum is off by about one period on each CPU: a millisecond's faults, of which there are under 4,000.
    reports '(row("touch_pages").self_events | . > 190000 and . < 210000) and .samples < 600 + .elapsed_ns / 300000'
    record -e fault-bytes --period 100 -- habits faulting 5000
    reports "row(\"touch_pages\") | .self_bytes == .self_samples * 100 * $(getconf PAGESIZE) and .self_events == null"
    prof report | grep -Eq '^Taken: .*, about [0-9.]+[KMG] a second'

    prof stat --json -o counts -- sh -c 'habits faulting 5000; habits adding 200' >/dev/null
    holds 'INDEX(.events[]; .event) | (.["page-faults"].count | . > 5000 and . < 6000) and
        (.["cpu-time"].count | . > 190000000 and . < 600000000) and .["fault-bytes"].unit == "bytes"' <counts
}

@test "context switches take privilege, and are put down to the call that slept" {
    need_root
    need_user_sampling
    record -e context-switches --period 5 -- habits napping 500
    reports 'row("nap").total_events | . > 400 and . < 700'
    prof stat -e context-switches --json -- habits napping 500 | tail -1 | holds '.events | length == 1 and .[0].count > 400'
    refuses 1 'context-switches takes privilege; run with sudo' "${as_user[@]}" prof record -e context-switches -- true
    refuses 1 'context-switches takes privilege' "${as_user[@]}" prof stat -e context-switches -- true
    "${as_user[@]}" prof stat --json -- true | holds 'INDEX(.events[]; .event) | .["context-switches"].count == null and .["page-faults"].count > 0'
    refuses 1 'the whole system or a cgroup takes privilege' "${as_user[@]}" prof record -o mine
}

@test "a thread that has ended gets no more samples, and so does not come back without a name" {
    need_user_sampling
    # It takes an end that comes between two ticks, as about every second run has.
    for _ in {1..20}; do
        "${as_user[@]}" prof record -i 0.1 -o - -- habits faulting 30 2>/dev/null >short
        prof report --json --by thread short | holds '.rows | length <= 1'
    done
}

@test "each event works if the list says so, and is otherwise refused before the command runs" {
    need_sampling
    echo precious >kept
    prof list --json | holds '.events | length == 14 and .[0].available'
    for event in $(prof list --json | jq -r '.events[] | select(.available).event'); do
        record -e "$event" -- habits faulting 100
        reports ".event == \"$event\""
    done
    for event in $(prof list --json | jq -r '.events[] | select(.available | not).event'); do
        refuses 1 "the event $event (has no counter here|takes privilege)" prof record -o kept -e "$event" -- touch ran
        refuses 1 "the event $event " prof stat -e "page-faults,$event" -- touch ran
    done
    [ ! -e ran ] && [ "$(cat kept)" = precious ]
}

@test "a process whose mmap lock is stuck does not hold up the recording" {
    need_fuse
    start stuck mmap-lock 15
    timeout 10 prof record -t 0.3 "$pid"
    reports 'any(.notes[]; contains("lock is held"))'
    timeout 10 prof record --all-states -t 0.3 "$pid"
    reports 'any(.rows[]; .name | startswith("[state D"))'
}

@test "wrong usage is refused" {
    refuses 2 'which command' prof
    refuses 2 "there is no command 'top'" prof top
    refuses 2 "there is no event 'luck'; see prof list" prof record -e luck 1
    refuses 2 '--period goes with an event' prof record --period 5 1
    refuses 2 'go with time' prof record -e page-faults --all-states 1
    refuses 2 'processes or a command, not both' prof record 1 -- true
    refuses 2 'not both' prof record --delay 1 --paused 1
    refuses 1 'no process has pid' prof record 4194303
    refuses 1 'no process has pid' prof stat 4194303
    [ ! -e prof.recording ]
}

@test "a process that starts and loses its parent during a pause is sampled, or a note says why not" {
    mkfifo go end
    script='read -r _ <go; (hotspots 60 >ready &); touch orphaned; read -r _ <end'
    start_recording --paused -n 50 -- sh -c "$script"
    echo >go
    eventually test -s ready -a -e orphaned
    started+=("$(sed -n 's/^ready //p' ready)")
    kill -USR1 "$job"
    eventually has_ended "$job"
    echo >end
    reports 'any(.rows[]; .name | startswith("hotspots")) and all(.notes[]; contains("lost its parent") | not)' --by process
    record --source ptrace --delay 0.01 -n 5 -- hotspots 1
    reports 'any(.notes[]; contains("lost its parent")) and any(.notes[]; contains("only milliseconds"))'
}

@test "sample says that children have lived only between two samples" {
    need_sampling
    sample --children 2 1000 -- sh -c 'sleep 0.1; for i in 1 2 3; do /bin/true; done; sleep 1' 2>&1 | grep -q 'only between two samples'
}

@test "a program whose name only looks deleted keeps it, and annotate says where samples land" {
    cp "$(command -v hotspots)" 'x (deleted)'
    record -n 50 -- './x (deleted)' 1
    prof annotate --json >out 2>err
    holds '.module | endswith("/x (deleted)")' <out
    grep -q 'lands on the instruction after' err
}
