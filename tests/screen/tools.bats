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

@test "vmmap's view has regions and totals, and ends with its target" {
    start antics threads 1
    open 80 24 "vmmap --live $pid"
    shows '^text +[0-9a-f]{12} .*/antics$'
    keys Tab
    shows '^stack .* 2$'
    keys '?'
    shows '^Tab +switch between'
    kill "$pid"
    shows 'ended with 0'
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
