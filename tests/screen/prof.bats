#!/usr/bin/env bats
# prof's pages, and its keys while it records.
# shellcheck source=tests/prof.bash
source "$BATS_TEST_DIRNAME/../prof.bash"

fixture=$TESTS_DIR/fixtures/prof-v1.recording

@test "each page shows its part, and filters are undone one by one" {
    open 80 24 "prof report --live $fixture"
    shows '\[1 summary\]'
    keys / first Enter x Escape
    shows '^no stack with first_phase$'
    keys Home c
    shows 'callers charged for second_phase'
    keys u
    shows '^no stack with first_phase$'
    keys u Tab
    shows ' - habits \([0-9]+\)'
    shows ' - habits\.c:[0-9]+'
    hides 'no stack with'
    keys Tab
    shows ' - CPU [0-9]'
    keys Tab
    shows '\[4 top-down\]'
    keys i
    shows '\[4 bottom-up\]'
    keys i Tab
    shows '\|(first|second)_phase_+\|(first|second)_phase_'
    keys 1 / repeat Enter b
    shows '%? +- called by'
    shows ' second_phase +habits'
    back_to '\[1 summary\]'
    keys q
    shows 'ended with 0'
}

@test "a range of the timeline holds for the other pages" {
    open 80 24 "cat $fixture | prof report --live --timeline -"
    shows '^[0-9]+ habits +[^ ]{40}'
    shows '^a cell is [67]'
    keys + Right Right Right
    shows '^a cell is 3'
    shows 'running in first_phase'
    keys '[' Right Right Right ']'
    shows '^from 0\.0[0-9]+ s to 0\.0[0-9]+ s'
    shows ' ===\^'
    keys 1
    shows ' first_phase '
    hides second_phase
    keys U
    shows second_phase
    keys 6 v
    shows '^CPU [0-9] '
}

@test "instructions and source stand side by side, and n goes from one hot spot to the next" {
    [ "$(uname -m)" = x86_64 ] || skip 'it reads x86-64 instructions'
    record -- hotspots 0.5
    open 160 50 'prof report --live'
    shows hot_sixty
    keys Enter
    shows ' [|] imul +r.*\* .*|\* .* SPIN\(6 \* tenth\)'
    keys s
    shows 'imulq +%r'
    keys Tab
    shows '^\* .* SPIN\(6 \* tenth\).* mov[a-z]+ '
    back_to '\[1 summary\]'
    keys q
    shows 'ended with 0'
    close_screen
    selects() { screen capture-pane -pe | grep -E $'\e\\[([0-9]+;)*7m' | grep -q "$1"; }
    open 80 24 "prof annotate --live --to 10 $fixture second_phase"
    shows '^second_phase  \(in habits\)'
    keys w
    hides SOURCE
    eventually selects imul
    keys n
    eventually selects 'sub  *rdx'
}

@test "Enter begins and pauses a recording, and s saves its window" {
    need_sampling
    start hotspots 60
    open 80 24 "prof record --paused --window 5 $pid"
    shows 'Enter begins'
    keys Enter
    shows 'prof: sampling'
    works_for "$pid" 20
    keys Enter
    shows 'prof: paused'
    keys s Enter
    shows 'saved [1-9][0-9]* samples in prof.recording.1'
    keys C-c
    eventually test -e prof.recording
    reports 'row("hot_sixty").self_samples > 0'
}
