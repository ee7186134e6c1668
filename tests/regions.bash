# shellcheck shell=bash
# What the tests of vmmap share.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

# Of the menagerie that was started.
address_of() {
    awk -v name="$1" '$1 == "is" && $2 == name { print $3; exit }' "$log"
}

tid_of() {
    awk -v name="$1" '$1 == "is" && $2 == name { print $4; exit }' "$log"
}

make_it_change() {
    kill -USR1 "$pid"
    eventually grep -q '^changed' "$log"
}
