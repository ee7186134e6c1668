#!/usr/bin/env bats
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

fixtures=$BATS_TEST_DIRNAME/../fixtures

@test "a replay equals the live run, from a file and through a pipe" {
    start antics churn 5
    ptop --json -n 4 -d 0.05 --record recording >live
    [ "$(wc -l <live)" -eq 4 ]
    [ "$(stat -c %a recording)" = 600 ]
    ptop --json --replay recording | cmp - live
    ptop -n 3 -d 0.05 --record - | ptop --json --replay - >out
    [ "$(wc -l <out)" -eq 3 ]
}

@test "a recording of format version 1 opens whole" {
    ptop --csv --replay "$fixtures/ptop-v1.recording" --columns pid,ppid,user,name,command,state,cpu,res,stuck_on -o pid |
        diff - "$fixtures/ptop-v1.csv"
}

@test "a recording that was cut by a crash opens up to the cut, and says so" {
    background ptop --json -d 0.05 --record recording >live
    eventually sh -c '[ $(ptop --json --replay recording 2>/dev/null | wc -l) -ge 3 ]'
    ptop --json --replay recording 2>&1 >/dev/null | grep -q 'recording is still being written'
    kill -KILL "$job"
    eventually sh -c 'ptop --json --replay recording 2>&1 >out | grep -q "was cut short, as by a crash"'
    cmp <(head -2 live) <(head -2 out)
    head -c 8192 /dev/zero >>recording
    ptop --json --replay recording 2>&1 >/dev/null | grep -q 'was cut short'
}

@test "a full disk stops the recording but not the monitor" {
    need_namespace
    mkdir small
    run -1 --separate-stderr unshare --mount sh -c 'mount -t tmpfs -o size=4k none small
        ptop --json -n 40 -d 0.01 --record small/recording >live; status=$?; cp small/recording .; exit $status'
    [[ $stderr == *'has stopped: No space left on device'* ]]
    [ "$(wc -l <live)" -eq 40 ]
    ptop --json --replay recording 2>err >out
    grep -q 'was cut short' err
    cmp <(head -1 live) <(head -1 out)
}

@test "a damaged, newer or foreign file gets a clear error" {
    patched() {
        cp "$fixtures/ptop-v1.recording" patched
        chmod u+w patched
        printf '%b' "$2" | dd of=patched bs=1 seek="$1" conv=notrunc status=none
    }
    patched 100 'XXXX'
    refuses 1 'patched is damaged at byte 16' ptop -b --replay patched
    patched 16 '\xff\xff\xff\x7f\x00\x00\x00\x80'
    refuses 1 'patched is damaged at byte 16' ptop -b --replay patched
    patched 12 '\x63'
    refuses 1 'has format version 99.*use a newer' ptop -b --replay patched
    refuses 1 'is not a recording' ptop -b --replay /dev/null
    refuses 1 'is not a recording' ptop -b --replay /dev/zero
    refuses 1 'replay it with systrace' ptop -b --replay "$fixtures/systrace-v1.recording"
    refuses 1 'cannot read missing' ptop -b --replay missing
}

# The contents of all chunks.
unpacked() {
    local offset=16 size
    while size=$(od -An -tu4 -j $offset -N4 "$1" | xargs) && [ -n "$size" ]; do
        dd if="$1" iflag=skip_bytes,count_bytes skip=$((offset + 8)) count="$size" status=none | zstd -dc
        offset=$((offset + 8 + size))
    done
}

@test "a recording that -p has narrowed holds nothing of other processes, and replays as it ran" {
    start antics name hunter2
    kill -STOP "$pid"
    start antics threads 2
    for threads in --tree -H; do
        ptop --json -n 3 -d 0.05 -p "$pid" $threads --record recording >live
        ptop --json $threads --replay recording | cmp - live
        unpacked recording >bytes
        grep -qa 'antics threads 2' bytes
        run ! grep -Ea 'hunter2|bats|ptop' bytes
    done
    ptop -b --replay recording | grep -Eq '^STUCK: +1 not recorded'
}

@test "a process comes into a recording by -u, and goes from it, as it changes its user" {
    need_root
    # With only one, the second read could find the first writer still there, and then its end.
    mkfifo go again
    # setpriv starts as the recorded user, so its own arguments must not hold the secret.
    echo 'exec antics name hunter2' >late
    start sh -c 'echo "ready $$"; read -r _ <go; exec setpriv --euid 54321 sh -pc "read -r _ <again
        exec setpriv --euid 0 sh late"' early-secret
    background ptop --json -d 0.05 -u 54321 --record recording >live
    eventually test -s live
    echo >go
    eventually grep -q '"command":"sh -pc read' live
    echo >again
    eventually sh -c "grep -q hunter2 /proc/$pid/comm && tail -1 live | grep -qF '\"processes\":[]'"
    kill "$job"
    wait "$job" || true
    ptop --json --replay recording >out
    cmp <(jq -c '[.processes[] | .pid, .command]' live) <(jq -c '[.processes[] | .pid, .command]' out)
    unpacked recording >bytes
    run ! grep -Ea 'hunter2|early-secret' bytes
}

@test "a FIFO without a reader does not hold up the monitor, and gets the whole recording later" {
    mkfifo pipe
    run -1 --separate-stderr timeout 20 ptop --json -n 1 --record pipe
    [[ $stderr == *'nothing was recorded'* && -n $output ]]
    background ptop --json -d 0.05 --record pipe >live
    eventually sh -c '[ $(wc -l <live) -ge 3 ]'
    ptop --json -n 2 --replay pipe | cmp - <(head -2 live)
}
