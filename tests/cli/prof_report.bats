#!/usr/bin/env bats
# prof's commands that read: report, annotate, diff, export and symbolicate.
# shellcheck source=tests/prof.bash
source "$BATS_TEST_DIRNAME/../prof.bash"

fixture=$TESTS_DIR/fixtures/prof-v1.recording

known_stacks() {
    printf '%s\n' 'a-1;main;parse;read 10' 'a-1;main;parse 20' 'a-1;main;walk;walk;walk;read 30' 'b-2;start;read;copy_[k] 40' >known
}

@test "a recording of format 1 opens whole, with no file of its program" {
    reports '.samples == 401 and row("first_phase").self_samples == 198' "$fixture"
    prof report "$fixture" --by function,line,instruction | grep -Eq '^ *[0-9].* 0x[0-9a-f]+  (add|imul|sub) '
    prof annotate "$fixture" second_phase >out
    grep -Eq '^\* .* habits\.c +[0-9]+' out
    grep -Eq ' \^ jne ' out
    grep -q '^Note: .*habits.c cannot be read; --source-map' out
}

@test "the levels nest, each adds up to its parent, and recursion counts once" {
    record -- hotspots 0.5
    prof report --json --by cpu,process,thread,module,function,line,instruction | holds '
        (.rows | group_by(.depth) | map(map(.self_samples) | add)) as $sums | all($sums[:5][]; . == $sums[0]) and $sums[0] == .samples and
        all(.rows[]; .total_percent <= 100 and .total_samples >= .self_samples) and
        any(.rows[]; .level == "instruction" and .function == "hot_sixty" and (.file | endswith("/hotspots.c")) and .instruction and .cpu >= 0)'
    cpu=$(prof report --json --by cpu | jq '.rows[0].cpu')
    reports "[.rows[].cpu] == [$cpu]" --by cpu --cpu "$cpu"
}

@test "the trees, the callers and the filters give the known numbers" {
    known_stacks
    reports '[.rows[] | [.name, .self_samples, .total_samples]][:3] == [["read", 40, 80], ["copy", 40, 40], ["parse", 20, 30]] and row("walk").total_samples == 30' known
    reports '[.rows[] | [.depth, .name]][:4] == [[0, "Thread_1: a"], [1, "main"], [2, "parse"], [3, "read"]]' --tree known
    reports '[.rows[] | select(.depth < 2) | [.name, .total_samples]][:3] == [["read", 40], ["walk", 30], ["parse", 10]]' --invert --merge known
    reports '[.rows[] | [.name, .total_samples]] == [["called by", 80], ["start", 40], ["walk", 30], ["parse", 10],
        ["itself", 80], ["read", 80], ["calls", 40], ["copy", 40]]' --callers read known
    reports 'row("read").total_percent == 100 and row("main") == {}' --focus read known
    reports 'row("parse").self_samples == 30 and row("read") == {}' --charge read known
    reports 'row("main").total_samples == 30' --exclude walk known
    reports '[.rows[].name] == ["read", "main"]' --prune 50 known
    reports '[.rows[] | select(.name == "walk")] | length == 1' --tree --collapse known
    reports 'row("read").total_samples == 40' --thread b known
    refuses 1 "no sample has a function 'absent'" prof report --callers absent known
    refuses 1 'folded stacks have no times' prof report --timeline known
}

@test "a range shows only its time, and two ranges add up" {
    reports 'row("first_phase").self_samples > 0 and row("second_phase") == {}' --to 0.1 "$fixture"
    reports 'row("first_phase") == {} and row("second_phase").self_samples > 0' --from 0.3 "$fixture"
    [ $(($(prof report --json --to 0.17 "$fixture" | jq .samples) + $(prof report --json --from 0.17 "$fixture" | jq .samples))) -eq 401 ]
    prof report --timeline --json --focus second_phase "$fixture" | holds '.tracks[0].bins | length == 100 and .[10].running == 0 and .[90].running > 0 and .[90].depth == 1'
    prof report --timeline --by cpu "$fixture" | grep -q '^CPU [0-9]'
    refuses 1 'the recording ends at' prof report --from 9 "$fixture"
    refuses 2 'has to be later' prof report --from 0.2 --to 0.1 "$fixture"
}

@test "each hint is earned by a hot loop, and not by its mended twin" {
    [ "$(uname -m)" = x86_64 ] || skip 'the loops are chosen for x86-64'
    for pair in dividing:division multiplying: locking:locked counting: extended:x87 plain: converting:conversion adding: seldom:; do
        record -- habits "${pair%:*}" 150
        prof annotate --json | holds ".function == \"${pair%:*}\" and ([.hints[].hint] | unique | join(\",\")) == \"${pair#*:}\""
    done
    build_habits -O0
    record -- ./mine adding 150
    prof annotate | grep -q '^unoptimised: .*-O2'
}

@test "a program gets its hints without a recording, also when it is stripped" {
    [ "$(uname -m)" = x86_64 ] || skip 'the loops are chosen for x86-64'
    build_habits -fno-omit-frame-pointer
    prof annotate mine --json | holds '[.hints[] | select(.loop_depth > 0) | [.function, .hint]] | unique ==
        [["converting", "conversion"], ["dividing", "division"], ["extended", "x87"], ["locking", "locked"]]'
    prof annotate mine --json | holds 'any(.hints[]; .function == "seldom" and .loop_depth == 0) and all(.hints[]; .hint != "unoptimised")'
    prof annotate mine dividing | grep -Eq '\| div +r.* ! division'
    prof annotate mine dividing --syntax att | grep -Eq '\| divq +%r'
    strip mine
    prof annotate mine | grep -Eq '^locked +[0-9a-f]+  \?\?\? \+ 0x[0-9a-f]+  lock .*in a loop'
    refuses 1 "has no function 'dividing'" prof annotate mine dividing
    gcc -c -xc /dev/null -o object
    refuses 1 'has no code that can be read' prof annotate object
}

@test "sources are shown with their counts, found elsewhere, and flagged when newer" {
    build_habits
    record -- ./mine adding 150
    prof annotate --json | holds '.notes == [] and (.lines | map(select(.hot)) | length == 1 and (.[0].source | startswith("LOOP(adding")))'
    rm mine
    mv src elsewhere
    prof annotate | grep -q '^Note: .*/src/tests/workloads/habits.c cannot be read'
    prof annotate --source-map "$PWD/sr=/absent" --source-map "$PWD/src=elsewhere" >out
    grep -Eq '^\* .* LOOP\(adding' out
    run ! grep '^Note:' out
    touch elsewhere/tests/workloads/habits.c
    prof annotate --source-map "$PWD/src/=$PWD/elsewhere" | grep -q '^Note: .*habits.c is newer than the program'
    [ "$(id -u)" -eq 0 ] || return 0
    chmod 700 elsewhere
    prof annotate --source-map "$PWD/src=elsewhere" | grep -q 'is private, so root does not show it'
    (cd elsewhere && prof annotate --source-map "$OLDPWD/src=." ../prof.recording) | grep -q 'LOOP(adding'
    chmod 755 elsewhere
    chmod 600 elsewhere/tests/workloads/habits.c
    prof annotate --source-map "$PWD/src=elsewhere" | grep -q 'is private, so root does not show it'
}

@test "names are added later by build id, for one look or for good" {
    build_habits
    objcopy --only-keep-debug mine names
    strip mine
    record -- ./mine dividing 150
    reports '.rows[0].function == null'
    prof annotate prof.recording "$(prof report --json | jq -r '.rows[0].name | ltrimstr("??? + ")')" | grep -q '^division'
    build_habits -O1
    reports '.rows[0].function == null' --symbols mine
    reports '.rows[0].function == "dividing"' --symbols names
    prof symbolicate --symbols names 2>err
    grep -Eq '^prof: [1-9][0-9]* places got names' err
    rm names mine
    reports '.rows[0] | .function == "dividing" and .line > 0' --by line
    prof annotate prof.recording dividing | grep -Eq '^\* .*LOOP\(dividing'
    known_stacks
    cp known before
    refuses 1 'folded stacks have no build ids' prof symbolicate known
    cmp known before
}

@test "code from a JIT compiler has the names of its map, or a note" {
    script=$TESTS_DIR/workloads/runtimes/wasm.js
    record -- node --perf-basic-prof "$script" 400
    rm "/tmp/perf-$(sed 's/ready //' said).map"
    reports '.rows[0].function | contains("wasm-function[0]")'
    record -- node "$script" 400
    reports 'any(.notes[]; contains("JIT"))'
}

@test "diff ranks by the change, knows chance from change, and fails above a limit" {
    printf '%s\n' 'main;steady 10000' 'main;slow 1000' 'main;fast 2000' 'main;gone 500' >before
    printf '%s\n' 'main;steady 10100' 'main;slow 3000' 'main;fast 1000' 'main;new 400' >after
    prof diff before after --json | holds '[.functions[] | select(.verdict) | [.function, .verdict]] ==
        [["slow", "slower"], ["new", "slower"], ["gone", "faster"], ["fast", "faster"]] and .before == 13500 and .after == 14500 and
        (.functions[0] | (.change_percent * 10 | round) == 148 and (.error_percent * 10 | round) == 9) and .failed == null'
    prof diff before after --fail-above 14 | grep -Eq '^slower +14\.8 +0\.9 .* slow$'
    run -1 prof diff before after --fail-above 13
    [[ $output == *'prof: slow rose by 14.8% +- 0.9%'* ]]
    prof diff after after --fail-above 0 | grep -q '^0 of 5 functions'
    awk '{ print $1, $2 * 2 }' before >double
    run -1 prof diff before double --fail-above 90
    [[ $output == *'the whole rose by 100.0%'* ]]
    prof diff before double --shares --fail-above 0
    refuses 1 'did not sample the same thing' prof diff before "$fixture"
    refuses 2 'give two files' prof diff before
}

@test "diff counts a module's unnamed code once" {
    build_habits -s
    record -- ./mine adding 100
    prof diff prof.recording "$fixture" --json | holds 'all(.functions[]; .total_change_percent >= -100)'
}

@test "diff compares times, whatever the intervals" {
    record -o a -i 2 -- habits adding 300
    record -o b -- sh -c 'habits adding 300; habits dividing 300'
    run -1 --separate-stderr prof diff a b --json --fail-above 30
    holds '.failed and (.functions[0] | .function == "dividing" and .before_ns == 0 and .after_ns > 150000000)' <<<"$output"
}

@test "folded stacks come back as they went, however the file was saved" {
    prof export "$fixture" >first
    prof export first | cmp - first
    printf '%s\n' 'my prog-7;a\x3bb;operator<< (x);back\\slash;\x1b[2J;sys_[k] 3' 'plain;stack 4' >odd
    prof export odd | cmp - odd
    { printf '\xef\xbb\xbf\r\n# remark\r\n' && sed 's/^/  /; s/$/ \r/' odd; } | prof export - | cmp - odd
    for format in text json svg speedscope; do run ! sh -c "prof report odd --format $format | grep -q $'\e'"; done
    refuses 1 'line 2 is not a stack and a whole count' prof report <(printf 'a 1\nb\n')
    refuses 1 'line 1 has more than 4096 frames' prof report <(seq -s';' 5000 | sed 's/$/ 1/')
    refuses 1 'neither a recording nor folded stacks' prof report /dev/zero
}

@test "pprof reads its format, and speedscope's and SVG are sound" {
    prof export --format pprof -o profile "$fixture"
    HOME=$PWD go tool pprof -top -sample_index=samples profile >out
    grep -Eq '^ +198 .* first_phase$' out
    HOME=$PWD go tool pprof -top -lines profile >out
    grep -Eq '^Type: cpu' out
    grep -q '^File: habits' out
    grep -Eq 'ms .* second_phase .*habits\.c:[0-9]+$' out
    prof export --format speedscope "$fixture" | holds '.profiles[0] | .unit == "nanoseconds" and (.weights | add) == 401 * 1000000'
    prof export --format svg "$fixture" | xmllint --xpath 'string(//*[local-name()="title"][starts-with(., "first_phase")])' - | grep -q ' samples, '
}

@test "a recording that is cut, damaged or another tool's says so, and is not overwritten" {
    cp "$fixture" good
    head -c -30 good >short
    prof report short 2>&1 | grep -q '^Note: .*cut short'
    cp good bad
    printf xxxx | dd of=bad bs=1 seek=$(($(stat -c %s bad) - 60)) conv=notrunc status=none
    run -1 prof report bad
    [[ $output == *'is damaged at byte'*first_phase* ]]
    cp bad before
    run -1 prof symbolicate bad
    cmp bad before
    refuses 1 'replay it with fsusage' prof report "$TESTS_DIR/fixtures/fsusage-v1.recording"
    refuses 1 'replay it with ptop' prof report "$TESTS_DIR/fixtures/ptop-v1.recording"
    refuses 1 'replay it with prof report' fsusage --replay good
    refuses 1 'cannot read prof.recording' prof report
    refuses 1 'holds no recording' prof report /dev/null
    refuses 2 'that would overwrite ./good' prof export good -o ./good
    refuses 2 'that would overwrite good' sh -c 'prof export - -o good <good'
    prof diff good short
    run -1 prof diff good short --fail-above 50
    [[ $output == *'too much of short is missing'* ]]
    cmp good "$fixture"
}
