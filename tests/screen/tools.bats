#!/usr/bin/env bats
# The live views of the other four tools.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

start_storm() {
    head -c 4096 /dev/zero >data
    start filestorm data 1000000000 0 1000000
}

@test "scusage is live on a terminal, and ends with its table when the target does" {
    need_bpf
    start_storm
    open 80 24 "scusage -s 0.1 $pid"
    shows '^CALL +COUNT +RECENT +ERRORS +CPU +WAIT +P50 +P99 +MAX'
    shows '^openat +[0-9]+'
    keys Tab
    shows "$pid filestorm"
    kill "$pid"
    shows '^Total for'
    shows 'ended with 0'
}

@test "scusage's view has a histogram and errors on Enter, and sorts, hides and resets" {
    need_bpf
    mkfifo orders
    exec 7<>orders
    start sh -c 'exec 5<orders; echo "ready $$"; while read -r line <&5; do eval "$line"; done'
    open 80 24 "scusage -s 0.1 $pid"
    shows '^1 thread, .* user, .* system, .* idle'
    shows '^0 context switches, 0 preemptions, 0 minor faults, 0 major'
    keys Tab
    shows "$pid sh +0 read +[0-9.]+m?s \+ .*/orders"
    echo 'cd none; cd none; sleep 0.2' >&7
    keys t
    shows 'sorted by time'
    shows '^wait4 '
    keys i
    hides '^wait4 '
    keys / chdir Enter Enter
    shows '^ +ENOENT +2$'
    shows '^ +[0-9.]+[nu]s to +[0-9.]+[um]s +[12] #+$'
    back_to '^chdir +2 '
    keys r
    shows '^0 calls, 0 failed'
}

@test "fsusage's view has totals on other pages, and a call's stack on Enter" {
    need_bpf
    fsusage --stacks --record kept --output /dev/null -- sh -c 'test -e none; test -e none; chores attributes'
    open 80 24 'fsusage --live --replay kept'
    shows 'source: bpf, replayed +done'
    keys / flock Enter Enter
    shows '^ +DETAILS +F=[0-9]+ LOCK_SH\|LOCK_NB'
    shows '^ +attributes \(in chores\) chores.c:[0-9]+'
    back_to '\[log\]'
    keys Escape
    hides 'flock$'
    keys Tab
    shows '\[files\]'
    shows '^ +7 +0 +0 +0 .*/changed$'
    keys Tab
    shows ' chores$'
    keys Tab Tab
    shows '^ +2 .*/none$'
}

@test "fsusage's view follows the log, and filters it" {
    need_bpf
    start_storm
    open 160 50 "fsusage --live $pid"
    shows "^[0-9:.]+ openat +F=[0-9]+ O_RDONLY +$work/data +[0-9.]+ +(W )?filestorm"
    keys / close Enter
    hides openat
    shows ' close '
}

@test "on a terminal fsusage fits its lines, and keeps the end of a path" {
    need_bpf
    open 80 24 "fsusage -- touch $(printf 'long%.0s' $(seq 30))-end"
    shows '^utimensat .* \.{3}[a-z]+-end +0\.[0-9]+ +(W )?touch$'
}

@test "sample's view is a tree that folds, and stays when the time is up" {
    need_sampling
    start hotspots 60
    open 80 24 "sample --live $pid 0.3"
    shows ' done$'
    shows ' hot_sixty +hotspots'
    keys Left
    shows "\+ Thread_$pid: hotspots"
    hides hot_sixty
    keys Enter
    shows hot_sixty
    keys q
    shows 'ended with 0'
}

@test "Ctrl-C is for a command that we started, and we end with it" {
    need_bpf
    printf '%s\n' 'trap "sleep 0.3; : >farewell; exit 7" INT' 'echo begun' 'while :; do sleep 0.1; done' >graceful
    printf '%s\n' 'trap : INT' 'fsusage --path farewell -- sh graceful' 'echo "status $?"' 'sleep 20' >driver
    open 160 50 'sh driver'
    shows begun
    keys C-c
    shows 'openat .*/farewell'
    shows 'status 7'
}

@test "sample's view goes bottom-up, becomes a flame graph, and filters by keys" {
    need_sampling
    start hotspots 60
    open 80 24 "sample --live --no-kernel $pid 0.3"
    shows ' done$'
    keys Tab
    shows '^bottom-up'
    keys Down x
    shows '^no stack with hot_sixty'
    hides ' hot_sixty +hotspots'
    keys u Tab
    shows '^\|hot_sixty_+\|descend'
    keys Down Down
    shows '^[0-9]+ samples, [0-9.]+%  __libc_start_main'
    keys f
    shows '^focus on __libc_start_main'
    hides '^\|_start'
}

@test "sample shows a bar on a terminal, and Ctrl-C gives the report in its place" {
    need_sampling
    start hotspots 60
    open 80 24 "trap : INT; sample $pid 600 -file out"
    shows '^\[#*\.+\] +[0-9]+%'
    keys C-c
    shows 'ended with 0'
    is_not_shown '%'
    grep -q '^Call graph:' out
}
