# shellcheck shell=bash
# What the tests of prof share.
# shellcheck source=tests/sampling.bash
source "$(dirname "${BASH_SOURCE[0]}")/sampling.bash"

# usage: record OPTION... -- COMMAND: into prof.recording, with the command's output in `said`.
record() {
    need_sampling
    prof record "$@" >said 2>err 3>&- || { cat err && return 1; }
}

# Starts to record with its messages in `err`, and waits until it has attached.
start_recording() {
    need_sampling
    : >err
    background prof record --verbose "$@" 2>>err
    eventually grep -q 'attached to' err
}

# usage: reports TEST [OPTION]...: the test can use row("name") for the first row of that name.
reports() {
    prof report --json "${@:2}" | holds "def row(\$name): first(.rows[] | select(.name == \$name)) // {}; $1"
}

# Builds a copy of habits whose source is in src/.
build_habits() {
    mkdir -p src/tests/workloads
    cp "$TESTS_DIR"/workloads/{habits.c,named.h} src/tests/workloads
    (cd src && gcc -g -O2 -D_GNU_SOURCE -I. tests/workloads/habits.c -o ../mine "$@")
}
