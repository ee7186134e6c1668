# shellcheck shell=bash
# What the bats files share. Tests wait for a condition, never for a fixed time.

bats_require_minimum_version 1.5.0

# shellcheck disable=SC2034
tools=(ptop fsusage scusage vmmap sample heap leaks mallocdebug mallochistory prof systrace probe)

setup() {
    work=$(mktemp -d)
    chmod 1777 "$work"
    cd "$work" || return
    export XDG_CONFIG_HOME=$work/config
    export ASAN_OPTIONS=log_path=$work/sanitizer UBSAN_OPTIONS=log_path=$work/sanitizer
    started=()
}

teardown() {
    local reports
    screen kill-server 2>/dev/null || true
    [ ${#started[@]} -eq 0 ] || kill -KILL "${started[@]}" 2>/dev/null || true
    [ ${#started[@]} -eq 0 ] || wait "${started[@]}" 2>/dev/null || true
    reports=$(cat "$work"/sanitizer.* 2>/dev/null) || true
    # A test that fails may leave tracefs mounted, where removing a folder ends somebody's trace.
    cd / && rm -rf --one-file-system "$work"
    [ -z "$reports" ] || { echo "$reports" && return 1; }
}

need_root() {
    [ "$(id -u)" -eq 0 ] || skip 'it needs root'
}

need_namespace() {
    [ -n "${IN_TEST_NAMESPACE-}" ] || skip 'it needs root, for a PID and mount namespace'
}

has_bpf() {
    [ "$(id -u)" -eq 0 ] && [ -r /sys/kernel/btf/vmlinux ] && [ "${BUILT_WITH_BPF-}" != no ]
}

need_bpf() {
    has_bpf || skip 'it needs root, a kernel with BTF, and a build with BPF'
}

has_no_yama() {
    [ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0)" -eq 0 ]
}

need_fuse() {
    need_namespace
    [ -c /dev/fuse ] || skip 'the kernel has no FUSE'
}

# Without Yama, and with perf events for one's own processes.
need_user_sampling() {
    [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] || skip 'perf events are for root only'
    has_no_yama || skip 'Yama is on'
}

need_sampling() {
    [ "$(id -u)" -eq 0 ] || need_user_sampling
}

# A prefix that runs a command without privilege.
as_user=()
# shellcheck disable=SC2034
[ "$(id -u)" -ne 0 ] || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# Retries a command until it succeeds, for up to 20 seconds.
eventually() {
    local deadline=$((SECONDS + 20))
    until "$@" >/dev/null; do
        [ $SECONDS -lt $deadline ] || { echo "this never came true: $*" && "$@" && return 0 || return 1; }
        sleep 0.03
    done
}

# Starts a command that is killed after the test, and sets `job` to its pid.
background() {
    "$@" 3>&- &
    job=$!
    started+=("$job")
}

# Starts a workload, and sets `pid` to the process that it says is ready, and `log` to its output.
start() {
    log=$(mktemp -p "$work")
    background "$@" >>"$log"
    eventually grep -q '^ready ' "$log"
    # shellcheck disable=SC2034
    pid=$(sed -n 's/^ready //p' "$log")
}

# Starts a tool with its output in `out` and `err`, and waits until it has attached.
attach() {
    : >err
    background "$1" --verbose "${@:2}" >out 2>>err
    eventually grep -q 'attached to' err
}

state_is() {
    grep -q "^State:.$2" "/proc/$1/status"
}

sleeps_in() {
    grep -q "$2" "/proc/$1/wchan"
}

has_ended() {
    state_is "$1" Z 2>/dev/null || [ ! -e "/proc/$1" ]
}

# Whether a jq test is true of each JSON value on stdin, of which there must be some.
holds() {
    local input
    input=$(cat)
    jq -se "${@:2}" "length > 0 and all(.[]; $1)" <<<"$input" >/dev/null ||
        { echo "not true: $1" && head -c 4000 <<<"$input" && return 1; }
}

# usage: refuses STATUS PATTERN COMMAND...: it fails so, with one line on stderr and no results.
# shellcheck disable=SC2154
refuses() {
    run --separate-stderr "${@:3}"
    echo "status $status, stderr: $stderr"
    [ "$status" -eq "$1" ] && [ -z "$output" ] && [ ${#stderr_lines[@]} -eq 1 ] && [[ $stderr =~ $2 ]]
}

screen() {
    tmux -u -S "$work/tmux" -f /dev/null "$@" 3>&-
}

# usage: open WIDTH HEIGHT COMMAND: runs it in a terminal, which then shows how it ended.
open() {
    screen new-session -d -x "$1" -y "$2" "$3; echo \"ended with \$?\"; exec sleep 600" \; set status off
}

# The server ends a moment later, and the next open must not reach it meanwhile.
close_screen() {
    screen kill-server
    rm "$work/tmux"
}

keys() {
    screen send-keys "$@"
}

is_shown() {
    screen capture-pane -p | grep -Eq -- "$1"
}

is_not_shown() {
    ! is_shown "$1"
}

shows() {
    eventually is_shown "$1" || { screen capture-pane -p && return 1; }
}

hides() {
    eventually is_not_shown "$1" || { screen capture-pane -p && return 1; }
}

# An Esc must not be taken for the start of the next key.
back_to() {
    keys Escape
    shows "$1"
}

# The tool in the terminal.
tool_pid() {
    pgrep -x -P "$(screen display -p '#{pane_pid}')" "$1"
}
