#!/usr/bin/env bats
# ptop when it prints.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

# The row of `pid` in one refresh.
row() {
    ptop --json -n 1 -p "$pid" "$@" | jq -c '.processes[]'
}

status_bytes() {
    awk -v label="$1:" '$1 == label { printf "%.0f", $2 * 1024 }' "/proc/$pid/status"
}

written_by() {
    sed -n 's/^write_bytes: //p' "/proc/$1/io"
}

last_refresh_holds() {
    tail -2 out | head -1 | holds "$1" >/dev/null 2>&1
}

@test "a row says what the kernel says" {
    start nice -n 5 antics threads 3
    eventually sleeps_in "$pid" pause
    shell=$BASHPID
    row | holds ".pid == $pid and .ppid == $shell and .user == \"$(id -un)\" and .name == \"antics\"
        and .command == \"antics threads 3\" and .state == \"S\" and .threads == 4 and .nice == $(($(nice) + 5))
        and .virtual_bytes == $(status_bytes VmSize) and .resident_bytes == $(status_bytes VmRSS)
        and .private_bytes == $(status_bytes RssAnon) and (.wait | test(\"pause\")) and .stuck == false"
    fds=("/proc/$pid/fd/"*)
    row --columns fds,regions,pss,swap,csw,cgroup | holds ".descriptors == ${#fds[@]}
        and .regions == $(wc -l <"/proc/$pid/maps") and .pss_bytes > 0 and .swapped_bytes == $(status_bytes VmSwap)
        and .switches >= 4 and (.cgroup | startswith(\"/\")) and (keys | length) == 6"
}

@test "the first figures are real: CPU use follows CPU time" {
    start hotspots 60
    ptop --json -n 3 -d 0.3 -p "$pid" >out
    holds '.processes[0].cpu_percent | . > 0 and . < 110' <out
    jq -s '{time: (.[2].system.uptime_ns - .[1].system.uptime_ns), percent: .[2].processes[0].cpu_percent,
        used: (.[2].processes[0].cpu_ns - .[1].processes[0].cpu_ns)}' out | holds '.used * 100 / .time - .percent | fabs < 0.02'
    holds '.system | .memory_wired_bytes + .memory_active_bytes + .memory_inactive_bytes + .memory_cache_bytes +
        .memory_free_bytes <= .memory_total_bytes * 1.01 and (.cpus | length) > 0' <out
}

@test "text, JSON and CSV have the same rows in the same order" {
    start antics name bee
    bee=$pid
    start antics name ant
    ant=$pid
    start antics name ant
    options=(-n 1 -p "$bee,$ant" -pid "$pid" -stats 'pid,name' -o name -O +pid)
    expected="$pid ant $ant ant $bee bee"
    [ "$(ptop -b "${options[@]}" | sed '1,/PID NAME/d' | xargs)" = "$expected" ]
    [ "$(ptop --json "${options[@]}" | jq -r '.processes[] | .pid, .name' | xargs)" = "$expected" ]
    [ "$(ptop --csv "${options[@]}" | cut -d, -f2- | tr , ' ' | xargs)" = "pid name $expected" ]
    ptop --json "${options[@]}" --rows 1 | holds '(.processes | length) == 1'
}

@test "threads, the tree and totals" {
    start antics threads 2
    row -H | jq -sc . | holds "length == 3 and all(.pid == $pid) and (map(.tid) | unique | length) == 3"
    start crowd 3 600
    ptop -b -n 1 --tree -p crowd >out
    [ "$(grep -c ' - crowd 3 600$' out)" -eq 1 ]
    [ "$(grep -c '     crowd 3 600$' out)" -eq 3 ]
    ptop --json -n 1 --group name -p crowd | holds '.processes == [.processes[0]] and
        (.processes[0] | .name == "crowd" and .processes == 4 and .threads == 4 and .pid == null)'
}

@test "a total is stuck if a member is, also in a replay" {
    start antics name pair
    idle=$pid
    start antics name pair
    ptop --json -n 1 --group name -p "$idle,$pid" | holds '.processes[0].stuck == false'
    kill -STOP "$pid"
    eventually state_is "$pid" T
    ptop --json -n 1 --group name -p "$idle,$pid" --record recording |
        holds '.processes[0] | .processes == 2 and .stuck and .stuck_on == "stopped" and .stuck_ns > 0'
    ptop -b --replay recording --group name | grep -qF '[STUCK: stopped] pair (2)'
    ptop -b --replay "$TESTS_DIR/fixtures/ptop-v1.recording" --group name | grep -q '  target (1)$'
}

@test "odd bytes in a name stay text, on one line" {
    start antics name $'=a\e\a\n\xc2\x9b\xff'
    ptop -b -n 1 -p "$pid" | tail -1 | grep -qF 'name =a\x1b\x07\n\xc2\x9b\xff'
    ptop --json -n 1 -p "$pid" | grep -qF '"name":"=a\u001b\u0007\n\u009b\udcff"'
    ptop --csv -n 1 -p "$pid" --columns name | tail -1 | grep -qF ",'=a\\x1b\\x07\\n"
}

@test "a new title is right at the next refresh, and the end of the last pid ends us" {
    start antics name original-title
    background ptop --json -d 0.05 -p "$pid" >out
    eventually last_refresh_holds '.processes[0].command == "antics name original-title"'
    kill -USR1 "$pid"
    eventually last_refresh_holds '.processes[0].command == "antics retitled"'
    kill "$pid"
    wait "$pid" || true
    wait "$job"
}

@test "memory that keeps growing is marked, and counters can be shown by interval" {
    start antics grow
    background ptop --json -d 0.05 -p "$pid" --counters interval >out
    eventually last_refresh_holds '.processes[0].growing'
    start antics threads 0
    eventually sleeps_in "$pid" pause
    row --counters interval | holds '.faults == 0'
    row | holds '.faults > 0'
}

@test "the default columns read no smaps" {
    start antics reserve 2
    trace=(env ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=openat -o opened ptop -b -n 1)
    "${trace[@]}" >/dev/null
    grep -q "/proc/$pid/stat\"" opened
    run ! grep -E "/proc/$pid/s?maps" opened
    "${trace[@]}" --columns pss >/dev/null
    grep -q "/proc/$pid/smaps_rollup" opened
}

@test "a process whose main thread has exited is alive, with its memory and CPU" {
    start stuck zombie-leader 60
    row | holds '.state != "Z" and .threads == 2 and .resident_bytes > 32 * 1048576 and .cpu_percent > 0
        and .command == "stuck zombie-leader 60"'
}

@test "a name service that does not answer leaves numbers, until it does" {
    need_namespace
    echo 'late:x:0:0::/:/bin/sh' >passwd
    echo 'passwd: files' >nsswitch.conf
    start antics lease passwd
    background unshare --mount sh -c 'mount -n --bind nsswitch.conf /etc/nsswitch.conf
        mount -n --bind passwd /etc/passwd; exec ptop --json -d 0.05 -p 1' >out
    eventually last_refresh_holds '.processes[0].user == "0"'
    kill "$pid"
    eventually last_refresh_holds '.processes[0].user == "late"'
}

@test "CPUs that come and go, and counts that go back, give figures within range" {
    need_namespace
    write_stat() {
        {
            echo 'cpu  0 0 0 0 0 0 0 0 0 0'
            for cpu in "${@:3}"; do echo "cpu$cpu $1 0 0 $1 $2 0 0 0 0 0"; done
            printf '%s\n' 'intr 0' 'ctxt 0' 'btime 1' 'processes 0' 'procs_running 1' 'procs_blocked 0'
        } >stat.new
        dd if=stat.new of=stat conv=notrunc status=none
    }
    write_stat 100 50 0 1 4 7
    background unshare --mount sh -c 'mount --bind stat /proc/stat; exec ptop --json -d 0.05 -p 1' >out
    eventually last_refresh_holds '.system | [.cpus[].cpu] == [0, 1, 4, 7] and .cpu_user_percent == null'
    write_stat 200 40 0 1 4 7 8
    eventually last_refresh_holds '[.system.cpus[].cpu] == [0, 1, 4, 7, 8]'
    grep -m1 '"cpu":8' out | holds '.system | .cpu_user_percent == 50 and .cpu_iowait_percent == 0 and
        .cpus[2].user_percent == 50 and .cpus[4].user_percent == null'
}

@test "with pid 1 hidden, every visible process is there once, and the list says that it is partial" {
    need_namespace
    start "${as_user[@]}" crowd 2 600
    hidden=(unshare --mount sh -c 'mount -t proc -o hidepid=2 proc /proc && exec "$@"' - "${as_user[@]}")
    "${hidden[@]}" ptop --json -n 1 --tree | holds '.system.partial and all(.processes[]; .uid == 65534)
        and ([.processes[] | select(.name == "crowd")] | length) == 3'
    "${hidden[@]}" ptop -b -n 1 | grep -q '^PARTIAL: /proc hides'
}

@test "a container's limits and use are shown apart from the host's" {
    need_namespace
    unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && ln -s . cpu && ln -s . memory
        echo "50000 100000" >cpu.max; echo 268435456 >memory.max; echo 1048576 >memory.current
        printf "usage_usec 5\nnr_periods 9\nnr_throttled 3\n" >cpu.stat; exec ptop -b -n 1' |
        grep -q '^Cgroup:  CPU limit 50.0%, 0.0% used, 0.0% throttled, memory limit 256M, 1024K used$'
}

@test "it goes on with less when it can start no process or thread, or open few files" {
    need_root
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
    start antics name plain
    "${as_user[@]}" prlimit --nproc=1 ptop --json -n 2 -d 0.05 -p "$pid" | tail -1 |
        holds '.system.partial and (.processes[0] | .name == "plain" and .command == null and .cpu_percent == 0)'
    for limit in 6 7 8 9 10; do
        timeout 10 prlimit --nofile=$limit ptop --json -n 2 -d 0.05 3>&- 4>&- | tail -1 |
            holds 'any(.processes[]; .name == "plain")'
    done
}

@test "under churn the cheap scan lists what a full one does" {
    need_namespace
    start antics churn 30
    churner=$pid
    # Recording to stdout prints no row, so nothing counts as on the screen.
    background ptop -d 0.02 --record - >recording
    monitor=$job
    same_as_full_scan() {
        local columns=(--json --columns 'pid,ppid,name,threads,nice,cpu_ns' -o pid)
        local rest='[.processes[] | select(.name == "antics")]'
        cp recording copy
        [ "$(ptop "${columns[@]}" --replay copy 2>/dev/null | tail -1 | jq -c "$rest")" = \
            "$(ptop "${columns[@]}" -n 1 | jq -c "$rest")" ]
    }
    for round in 1 2 3; do
        [ $round -ne 2 ] || echo 300 >/proc/sys/kernel/ns_last_pid
        size=$(stat -c %s recording)
        eventually sh -c "[ \$(stat -c %s recording) -gt $((size + 10000)) ]"
        kill -STOP "$churner"
        eventually same_as_full_scan
        [ $round -eq 3 ] || kill -CONT "$churner"
    done
    # What others do to a process that never runs is found by its turn.
    renice -n 7 -p "$churner"
    eventually same_as_full_scan
    kill "$monitor"
}

# usage: walked ARG...: the processes whose smaps ptop opens, once for each time.
walked() {
    ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=openat -o opened ptop "$@" >out
    sed -n 's|.*"/proc/\([0-9]*\)/smaps_rollup".*|\1|p' opened
}

@test "smaps is read only for rows that are shown or sorted" {
    start antics name a
    first=$pid
    start antics name b
    both=$(printf '%s\n' "$first" "$pid" | sort)
    [ "$(walked --json -n 2 -d 0.05 -p "$pid" --columns pss | sort -u)" = "$pid" ]
    [ -z "$(walked --json -n 1 -u 54321 --columns pss)" ]
    [ "$(walked --json -n 2 -d 0.01 -p "$first,$pid" --columns name,pss -o name --rows 1 | sort -u)" = "$first" ]
    holds '.processes | length == 1 and .[0].name == "a" and .[0].pss_bytes > 0' <out
    [ "$(walked --json -n 1 -p "$first,$pid" --columns name -o pss --rows 1 | sort -u)" = "$both" ]
}

@test "smaps is read less often where it is slow" {
    start waits mappings
    walks=$(walked --json -n 10 -d 0.01 -p "$pid" --columns pss | wc -l)
    holds '.processes[0].pss_bytes > 0' <out
    # A walk of a millisecond or more is followed by at least 0.2 s of rest.
    jq -s '.[-1].time - .[0].time' out | holds "$walks <= 3 + . / 2e8"
}

@test "a reaped child's I/O is not its parent's, and that of a thread that has exited is its process's" {
    mkfifo go
    start bash -c 'echo "ready $$"; printf %1048576s >own; read -r <go; head -c 8M /dev/zero >child; exec sleep 600'
    eventually sleeps_in "$pid" 'partner\|fifo'
    own=$(written_by "$pid")
    [ "$own" -ge 1048576 ] || skip 'this file system counts no writes'
    background ptop --json -d 0.05 -p "$pid" --columns name,written >out
    eventually last_refresh_holds '.processes[0].written_bytes >= 1048576'
    echo >go
    is_own='.name == "sleep" and .written_bytes >= 1048576 and .written_bytes < 2 * 1048576'
    eventually last_refresh_holds ".processes[0] | $is_own"
    row --columns name,written | holds "$is_own"
    start waits writer
    row --columns written | holds '.written_bytes >= 1048576'
}

need_write_counts() {
    sh -c 'echo x >probe; grep -q "^write_bytes: [1-9]" /proc/$$/io' || skip 'this file system counts no writes'
}

@test "I/O that is either an exited thread's or a reaped child's is counted, and marked as uncertain" {
    need_write_counts
    start waits mixed
    background ptop --json -d 0.05 -p "$pid" --columns written >out
    eventually last_refresh_holds '.processes[0] | keys == ["written_bytes"]'
    kill -STOP "$job"
    eventually state_is "$job" T
    kill -USR1 "$pid"
    eventually awk '{ exit !$11 }' "/proc/$pid/stat"
    kill -CONT "$job"
    is_marked='.written_bytes >= 1048576 and .io_uncertain'
    eventually last_refresh_holds ".processes[0] | $is_marked"
    row --columns written | holds "$is_marked"
    ptop -b -n 1 -p "$pid" --columns written | grep -q "^UNSURE: .* $pid (waits)"
    ptop --csv -n 1 -p "$pid" --columns written 2>&1 >/dev/null | grep -q io_uncertain
    row --columns written --counters interval | holds '. == {written_bytes: 0}'
}

@test "what a reaped child was seen to have is taken off, also when a thread exits with it" {
    need_write_counts
    start waits reaper
    child=$(pgrep -P "$pid")
    background ptop --json -d 0.05 -p "$pid" --columns written >out
    eventually last_refresh_holds '.processes[0].written_bytes >= 0'
    kill -USR1 "$child"
    eventually sleeps_in "$child" pause
    printed=$(wc -l <out)
    eventually sh -c "[ \$(wc -l <out) -ge $((printed + 2)) ]"
    seen=$(written_by "$child")
    [ "$seen" -ge $((8 << 20)) ]
    kill "$child"
    eventually sleeps_in "$pid" pause
    # What the file system charges to the child as it exits is not seen, and may be on either side.
    eventually last_refresh_holds ".processes[0].written_bytes | . >= 1048576 and . <= $(written_by "$pid") - $seen"
    kill -INT "$job"
    wait "$job"
    jq -c '.processes[]' out | holds ".written_bytes < $seen"
}

@test "inside a PID namespace, the running threads are its own" {
    need_namespace
    start antics threads 50
    sed 's/^procs_running.*/procs_running 40/' /proc/stat >stat
    unshare --mount sh -c 'mount --bind stat /proc/stat; exec ptop --json -n 1' | holds '.system.running_threads < 10'
    start waits spinners
    ptop --json -n 1 | holds '.system | .running_threads >= 12 and .running_threads < 22'
}

@test "what passes several disks or interfaces is counted once" {
    need_namespace
    mkdir -p net sys/block/{nvme0n1,nvme0c0n1,nvme0c1n1,nvme1n1,zd0,sda,power0/slaves/sda} \
        sys/class/net/{eth0/device,bond0/lower_eth0,veth0}
    write_counters() {
        for disk in sys/block/*; do
            echo "8 0 ${disk##*/} 0 0 $([ "${disk##*/}" = nvme1n1 ] && echo "$1" || echo 0) 0 0 0 0 0 0 0 0"
        done | awk -v n="$1" '$3 ~ /^(nvme0n1|nvme0c0n1|zd0|sda|power0)$/ { $10 = n } 1' >diskstats.new
        printf '%s: %s 0 0 0 0 0 0 0 0 0\n' eth0 $(($1 * 512)) bond0 $(($1 * 512)) veth0 $(($1 * 512)) >dev.new
        dd if=diskstats.new of=diskstats conv=notrunc status=none
        dd if=dev.new of=net/dev conv=notrunc status=none
    }
    write_counters 1000000
    background unshare --mount sh -c 'mount --bind sys /sys; mount --bind diskstats /proc/diskstats
        mount --bind net /proc/$$/net; exec ptop --json -d 0.05 -p 1' >out
    eventually last_refresh_holds .system
    kill -STOP "$job"
    eventually state_is "$job" T
    write_counters 2000000
    kill -CONT "$job"
    total() {
        jq -s "[range(1; length) as \$i | .[\$i].system.$1_bytes_per_second *
            (.[\$i].system.uptime_ns - .[\$i - 1].system.uptime_ns) / 1e9] | add / 512e6 | round" out
    }
    has_totals() {
        [ "$(total disk_read) $(total disk_write) $(total network_in)" = '1 2 1' ]
    }
    eventually has_totals
}

@test "%mem is the share of the machine's memory" {
    start antics thrash 64
    ptop --json -n 1 -p "$pid" --columns %mem,mem | holds '.processes[0].memory_percent -
        100 * .processes[0].resident_bytes / .system.memory_total_bytes | fabs < 0.01'
    row | holds 'has("memory_percent") | not'
}
