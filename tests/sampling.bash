# shellcheck shell=bash
# What the tests of sample and prof share.
# shellcheck source=tests/helpers.bash
source "$(dirname "${BASH_SOURCE[0]}")/helpers.bash"

# Returns once a process has had so many more hundredths of a second on a CPU. It waits in steps, so
# that on a busy machine it gives up only if the process makes no progress.
works_for() {
    local ticks end
    ticks=$(awk '{ print $14 + $15 }' "/proc/$1/stat")
    for ((end = ticks + $2; ticks < end;)); do
        ticks=$((ticks + 20 < end ? ticks + 20 : end))
        eventually awk "{ exit \$14 + \$15 < $ticks }" "/proc/$1/stat" || return
    done
}

# usage: sample_cpu_time HUNDREDTHS COMMAND...: into `out`, while `pid` has so much time on a CPU.
# shellcheck disable=SC2154
sample_cpu_time() {
    : >err
    background "${@:2}" --verbose --format folded >out 2>>err
    eventually grep -q 'attached to' err
    works_for "$pid" "$1"
    kill "$job"
    wait "$job"
}

# usage: collect_samples COUNT PATTERN HUNDREDTHS COMMAND...: as sample_cpu_time, and it adds more
# until so many samples match. On a busy machine, a runtime's frames are often not read in time.
collect_samples() {
    : >collected
    for _ in {1..10}; do
        sample_cpu_time "${@:3}"
        cat out >>collected
        if awk -v count="$1" -v pattern="$2" '$0 ~ pattern { sum += $NF } END { exit sum < count }' collected; then
            mv collected out
            return
        fi
    done
    echo "fewer than $1 samples match $2"
    return 1
}

# usage: has_hotspots_shares SIXTY THIRTY TEN: the samples in each of the functions of hotspots.
#
# Of n independent samples, the share in a function that takes p of the time has a standard deviation
# of sqrt(p (1 - p) / n). Chance exceeds five of those once in 1.7 million tries. At the 3,000 samples
# that are required, that is 4.5 points for the 60 % and 2.7 for the 10 %; more narrow it further.
has_hotspots_shares() {
    awk -v counts="$*" 'BEGIN {
        split(counts, count); split("0.6 0.3 0.1", p); n = count[1] + count[2] + count[3]
        print counts, "of", n
        for (i = 1; i <= 3; i++)
            if (n < 3000 || (count[i] / n - p[i]) ^ 2 > 25 * p[i] * (1 - p[i]) / n) exit 1
    }'
}
