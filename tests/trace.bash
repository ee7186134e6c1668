# shellcheck shell=bash
# What the tests of fsusage and scusage share.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

can_use() {
    case $1 in
    bpf) has_bpf ;;
    tracefs) [ "$(id -u)" -eq 0 ] && grep -q tracefs /proc/filesystems ;;
    ptrace) [ "$(id -u)" -eq 0 ] || has_no_yama ;;
    esac
}

need_source() {
    can_use "$1" || skip "the source $1 cannot be had here"
}

# usage: with_each_source FUNCTION [SOURCE]...: runs it with `source` set, in a directory of that name.
with_each_source() {
    local source sources=("${@:2}") count=0
    [ $# -gt 1 ] || sources=(bpf tracefs ptrace)
    for source in "${sources[@]}"; do
        can_use "$source" || continue
        echo "with $source"
        mkdir -m 777 "$work/$source"
        cd "$work/$source" || return
        "$1"
        count=$((count + 1))
    done
    [ $count -gt 0 ] || skip 'no source can be had here'
}

# Starts filestorm, held back until it gets SIGCONT.
start_storm() {
    head -c 4096 /dev/zero >data
    background sh -c "kill -STOP \$\$; exec filestorm data $1" >storm
    pid=$job
    eventually state_is "$pid" T
}

# A shell that runs each line that is written to descriptor 7, which is opened here.
start_shell() {
    mkfifo orders
    exec 7<>orders
    start sh -c 'exec 5<orders 6>>early; echo "ready $$"; while read -r line <&5; do eval "$line"; done'
}

# Sets `target` to a shell that waits for a line from `old`, descriptor 7, and then from `new`, 8.
start_reader() {
    mkfifo old new
    exec 7<>old 8<>new
    background sh -c 'read -r line <old; read -r line <new'
    target=$job
    eventually sleeps_in "$target" pipe
}

is_untraced() {
    ! grep -qs '^TracerPid:.[1-9]' /proc/"$1"/task/*/status
}

# The process in which the tool of that pid runs its tracer.
tracer_of() {
    pgrep -P "$1" -x auscult-tracer
}

# Makes `other` a copy of a command that runs as nobody.
setuid_copy() {
    install -o 65534 -m 4755 "$(type -P id)" other
    [ "$(./other -u)" = 65534 ] || skip 'setuid is off here'
    install -o 65534 -m 4755 "$(type -P "$1")" other
}
