#!/usr/bin/env bats
# systrace's pages.
# shellcheck source=tests/sched.bash
source "$BATS_TEST_DIRNAME/../sched.bash"

fixture=$TESTS_DIR/fixtures/systrace-v1.recording

@test "from a lock to its stack, to its waker, and to the critical path" {
    open 80 24 "systrace --live --replay $fixture"
    shows '^waiter \([0-9]+\) +\*▁+'
    keys 9
    shows 'waiter \([0-9]+\), released by holder'
    keys Enter
    shows '^lock for 5[0-9.]+ms +mutex 0x'
    keys Enter
    shows 'want_the_lock +\(in turns\)'
    back_to '\[1 timeline\]'
    keys w
    shows '^running for .* then'
    keys + + + + + + + +
    shows '^waiter \([0-9]+\) +▁+~'
    keys N
    shows '^runnable for '
    keys 0 c
    shows 'the critical path of waiter'
    shows 'waits for holder'
    shows 'blocked in clock_nanosleep'
    keys q
    shows 'ended with 0'
}

@test "the longest is found, and a range holds for every page" {
    open 160 50 "systrace --live --replay $fixture"
    shows '\[1 timeline\]'
    keys f clock_nanosleep Enter
    shows '^call for 50[0-9.]*ms +clock_nanosleep\('
    keys L
    shows '^call for [0-9.]+us +clock_nanosleep\('
    keys f clock_nanosleep Enter r 6
    shows '^only 0\.0[0-9]+ s to 0\.05[0-9]+ s \(50'
    shows '^clock_nanosleep +1 '
    hides '^execve'
    keys u
    shows '^execve +1 '
    keys 2 Home
    shows 'holder +call .* execve\('
    keys 3 Down t
    shows '^only 1 thread'
    hides ' holder '
    for page in '4 [0-9]+ waits?; mean' '5 RAN INSTEAD' '7 zero-fill' 'd These were not recorded' '1 a cell is'; do
        keys "${page%% *}"
        shows "${page#* }"
    done
    keys v
    shows '^CPU 0 '
}

@test "the timeline draws as much waiting for a CPU as the tables count" {
    trace --omit calls,faults,interrupts,kernel-locks,signposts -- turns spinners 1200
    open 80 24 'systrace --live --replay recording'
    shows '^spinner .*~'
    shows '^at '
    screen capture-pane -p | sed -n 's/^spinner (\([0-9]*\)) */\1 /p' >tracks
    [ "$(wc -l <tracks)" -eq 3 ]
    while read -r tid cells; do
        marks=${cells//[^~]/}
        # A track has 58 cells, and their number is rounded once.
        reports ".elapsed_ns as \$all | .threads[] | select(.tid == $tid) | .runnable_ns / \$all * 58 - ${#marks} | fabs <= 0.501"
    done <tracks
}

@test "a live trace opens in the view when it ends" {
    need_source tracefs
    open 80 24 'systrace --omit disk --live -- turns pipeline 5'
    shows '^sink \([0-9]+\) '
}
