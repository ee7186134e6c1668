#!/usr/bin/env bats
# perf events at a machine's limits: few descriptors, small rings, CPUs that come late or differ.
# shellcheck source=tests/prof.bash
source "$BATS_TEST_DIRNAME/../prof.bash"

need_two_cpus() {
    taskset -c 0 taskset -c 1 true || skip 'it needs CPUs 0 and 1'
}

# Sets the hard limit too, and takes away root's right to raise it.
with_descriptors() {
    local without=()
    [ "$(id -u)" -ne 0 ] || without=(setpriv --bounding-set -sys_resource --inh-caps -sys_resource)
    prlimit --nofile="$1" "${without[@]}" "${@:2}"
}

@test "more threads than descriptors are sampled and counted by perf events" {
    need_user_sampling
    start "${as_user[@]}" hotspots 60 1100
    for who in '' "${as_user[*]}"; do
        # shellcheck disable=SC2086
        set -- with_descriptors 1024 $who
        "$@" sample --json "$pid" 0.2 | holds '.source == "perf" and (.threads | length) == 1101 and
            any(.stacks[].frames[]; .function == "idle_waiter")'
        "$@" prof record -n 20 -o - "$pid" | reports '.source == "perf" and row("main").total_samples > 0' -
        "$@" prof stat --json -t 0.2 "$pid" | holds '.events[0].count > 0 and .events[1].count != null'
    done
}

@test "systrace follows more threads than it has descriptors, with their stacks" {
    need_root
    systrace --omit disk --json -- true >/dev/null || skip 'it needs tracefs'
    start python3 -c 'import os, threading, time
def nap():
    while True: time.sleep(0.005)
for _ in range(300): threading.Thread(target=threading.Event().wait).start()
threading.Thread(target=nap).start()
for _ in range(300): threading.Thread(target=threading.Event().wait).start()
print("ready", os.getpid(), flush=True)'
    with_descriptors 1024 systrace --omit disk --stacks -t 0.5 --quiet --record recording "$pid"
    systrace --replay recording --json | holds '.threads | length == 602'
    systrace --replay recording --json --events | jq -sc . | holds 'any(.event == "blocked" and .stack)'
}

@test "want of descriptors is said, and is never a reason for ptrace" {
    need_sampling
    start hotspots 60 20
    refused=0
    for limit in 12 16 20 24 $(($(nproc --all) + 64)); do
        run --separate-stderr with_descriptors "$limit" sample --once --json "$pid"
        # shellcheck disable=SC2154
        if [ "$status" -eq 0 ]; then
            holds '.source == "perf" and any(.stacks[].frames[]; .function == "idle_waiter")' <<<"$output"
        else
            [[ $status == 1 && $stderr == *'ulimit -n'* && $stderr != *ptrace* ]]
            refused=$((refused + 1))
        fi
    done
    [ "$refused" -gt 0 ]
    [ "$status" -eq 0 ]
}

@test "rings of 512 KiB lose no sample" {
    need_root
    need_user_sampling
    chrt -f 1 true || skip 'it needs real-time priority'
    [ "$(cat /proc/sys/kernel/perf_event_mlock_kb)" -eq 516 ] || skip 'the rings would have another size'
    # The allowance is each user's, so this one has no other profiler.
    user=(setpriv --reuid 65533 --regid 65533 --clear-groups)
    start taskset -c 0 "${user[@]}" hotspots 60
    # On its target's CPU and ahead of it, prof is never late: any loss is by its own design.
    taskset -c 0 chrt -f 1 prlimit --memlock=0 "${user[@]}" prof record -n 300 "$pid"
    reports '.source == "perf" and .samples == 300 and .lost == 0 and .cut_samples == 0 and row("main") != {}'
    prlimit --memlock=0 "${user[@]}" prof record -e page-faults -- habits faulting 20000
    reports 'row("touch_pages").self_events > 0 and row("main").total_events >= row("touch_pages").self_events'
}

@test "only CPUs that are online get a ring, and one that comes later gets it then" {
    need_namespace
    need_two_cpus
    echo 0 >online
    mount --bind online /sys/devices/system/cpu/online
    start taskset -c 1 hotspots 60
    : >err
    background taskset -c 0 prof record -v -n 50 "$pid" 2>>err
    eventually grep -q 'attached to' err
    [ "$(grep -c perf_event "/proc/$job/maps")" -eq 1 ]
    echo 0-1 1<>online
    eventually has_ended "$job"
    umount /sys/devices/system/cpu/online
    reports '[.rows[] | [.cpu, .self_samples]] == [[1, 50]] and any(.notes[]; contains("came online"))' --by cpu
    reports 'row("main").total_samples > 0'
}

@test "on a hybrid CPU each kind of core counts, and neither is scaled up to the whole" {
    need_namespace
    need_two_cpus
    cc -D_GNU_SOURCE -shared -fPIC -o hybrid.so "$TESTS_DIR/workloads/hybrid_pmu.c"
    for pmu in cpu_core:4:cpus:0 cpu_atom:8:cpus:1 cpu_lowpower:9:cpus: uncore_imc:12:cpumask:0; do
        IFS=: read -r name type file cpus <<<"$pmu"
        mkdir -p "devices/$name"
        echo "$type" >"devices/$name/type"
        echo "$cpus" >"devices/$name/$file"
    done
    mount --bind devices /sys/bus/event_source/devices
    for command in 'taskset -c 1 habits faulting 5000' 'taskset -c 0 habits adding 50; taskset -c 1 habits faulting 5000'; do
        ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD=$PWD/hybrid.so \
            taskset -c 0,1 prof stat --json -o counts -- sh -c "$command" >/dev/null
        # The events' clocks are read some microseconds apart, which scales the count a little.
        holds 'INDEX(.events[]; .event) | (.cycles.count / .["page-faults"].count | . >= 1 and . < 1.01) and
            .cycles.counted_percent > 99 and (.["stalled-cycles"] | .count == null and (.obstacle | contains("kind of core")))' <counts
    done
    umount /sys/bus/event_source/devices
}
