#!/usr/bin/env bats
# The shapes and formats of sample's report.
# shellcheck source=tests/sampling.bash
source "$BATS_TEST_DIRNAME/../sampling.bash"

# 200 samples, of which hot_ten gets none once in 1.4 billion runs.
folded() {
    sample_cpu_time 20 sample --no-kernel "$pid" 60 "$@"
}

@test "500 threads with the same stack are one, unless --full is given" {
    need_sampling
    start hotspots 60 500
    sample "$pid" 0.1 >out
    grep -q ': hotspots and 499 more$' out
    grep -Eq '%  pause  \(in libc.*from idle_waiter .* 500 threads$' out
    [ "$(wc -c <out)" -le 65000 ]
    [ "$(sample --full "$pid" 0.1 | grep -c '^    [0-9]* Thread_')" -eq 501 ]
}

@test "a recursion 2,000 deep is shortened to fit, with a note" {
    need_sampling
    start stacks
    eventually sh -c "[ \$(grep -l pause /proc/$pid/task/*/wchan | wc -l) -eq 4 ]"
    sample "$pid" 0.1 >out
    [ "$(wc -c <out)" -le 65000 ]
    grep -q '^Shortened: .*recursion collapsed.*--full keeps all' out
}

@test "each option shapes the stacks" {
    need_sampling
    start hotspots 60 1
    folded --focus descend --collapse
    grep -q "^hotspots-$pid;descend;hot_thirty " out
    [ "$(grep -vc "^hotspots-$pid;descend[; ]" out)" -eq 0 ]
    folded --exclude 'hot_s*' --invert --thread "$pid"
    grep -q "^hotspots-$pid;hot_ten;main;" out
    [ "$(grep -Ec 'hot_sixty|idle_waiter' out)" -eq 0 ]
    folded --charge libc --charge hot_sixty
    grep -Eq '^hotspots-[0-9]+;idle_waiter [0-9]+$' out
    grep -Eq ';_start;main [0-9]+$' out
    folded --prune 99.9
    grep -q ';\[pruned\] ' out
    refuses 2 'not a percentage' sample --prune 101 "$pid"
}

@test "speedscope's file has a profile for each thread, whose frames all exist" {
    need_sampling
    start hotspots 60 1
    # shellcheck disable=SC2016
    sample --format speedscope "$pid" 0.2 | holds '.shared.frames as $frames | (.profiles | length) == 2 and
        all(.profiles[]; (.weights | add) == .endValue and (.weights | length) == (.samples | length)) and
        ([.profiles[].samples[] | map($frames[.].name) | join(";")] | any(test(";main;hot_sixty$")))'
}

@test "the SVG is well formed, and a name in it stays text" {
    need_sampling
    start antics name $'<a>&]]>\e\xff'
    sample --format svg --once "$pid" >out.svg
    xmllint --noout out.svg
    [ "$(xmllint --xpath 'count(//*[local-name() = "a"])' out.svg)" -eq 0 ]
    xmllint --xpath 'string(//*[local-name() = "title"])' out.svg | grep -qF '<a>&]]>\x1b\xff'
}
