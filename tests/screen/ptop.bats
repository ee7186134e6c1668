#!/usr/bin/env bats
# The live list of processes, and what opens from it.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

names_are() {
    [ "$(screen capture-pane -p | sed '1,/PID NAME/d' | awk '/^ *[0-9]/ { print $2 }' | xargs)" = "$1" ]
}

start_three() {
    start antics name cat-one
    one=$pid
    start antics name ant-two
    two=$pid
    start antics name bee-three
    open 80 24 "ptop -d 0.05 -p $one,$two,$pid --columns pid,name -o pid"
    eventually names_are 'cat-one ant-two bee-three'
}

@test "the header has load, processes, CPU, memory and paging" {
    open 80 24 ptop
    for line in 'Load [0-9.]+ ' '^Procs +[0-9]+, ' '^CPU +[0-9.]+% user' ' 0\[' '^Memory .* wired' '^Paging +in '; do
        shows "$line"
    done
}

@test "256 CPUs fit, with rows to spare" {
    need_namespace
    { echo 'cpu  0 0 0 0 0 0 0 0 0 0' && printf 'cpu%d 1 0 0 1 0 0 0 0 0 0\n' $(seq 0 255) && echo 'intr 0'; } >stat
    open 80 24 'unshare --mount sh -c "mount --bind stat /proc/stat; exec ptop -o pid"'
    shows '^ +192 (\?{16} ?){4}$'
    shows '^ +1 root'
}

@test "sorting and filtering" {
    start_three
    keys '>'
    eventually names_are 'ant-two bee-three cat-one'
    keys R
    eventually names_are 'cat-one bee-three ant-two'
    keys / BEE Enter
    eventually names_are bee-three
    keys Escape
    eventually names_are 'cat-one bee-three ant-two'
}

@test "paused it still sorts, and the past can be stepped through" {
    start_three
    shows '^CPU +[0-9]'
    keys Space
    shows PAUSED
    kill "$one"
    wait "$one" || true
    shows ' [1-9][0-9]*s ago'
    keys '>'
    eventually names_are 'ant-two bee-three cat-one'
    keys Space
    eventually names_are 'ant-two bee-three'
    keys '{' '{' '{' '{' '{' '{' '{' '{' '{' '{' '{' '{' '{' '{'
    eventually names_are 'ant-two bee-three cat-one'
}

@test "redrawing never resamples" {
    start hotspots 60
    open 80 24 "ptop -d 600 -p $pid --columns cpu,cpu_ns,name"
    shows '[0-9]\.[0-9] +0:0.* hotspots'
    before=$(screen capture-pane -p | grep hotspots)
    keys -N 50 C-l
    keys R R
    shows 'highest first'
    [ "$(screen capture-pane -p | grep hotspots)" = "$before" ]
}

@test "one key each opens calls, files, regions and stacks, and Esc comes back" {
    need_bpf
    head -c 4096 /dev/zero >data
    start filestorm data 1000000000 0 100000
    open 80 24 "ptop -p $pid"
    shows ' filestorm data'
    keys c
    shows '^pread64 +[0-9]+'
    back_to 'PID USER'
    keys f
    shows "^pread64 .*/data "
    back_to 'PID USER'
    keys v
    shows '^\+ text '
    back_to 'PID USER'
    keys s
    shows ' main +filestorm'
    back_to 'PID USER'
    keys q
    shows 'ended with 0'
}

@test "without privilege a key does not attach by ptrace, and says what would" {
    start "${as_user[@]}" antics threads 0
    open 80 24 "${as_user[*]} ptop -p $pid"
    shows ' antics threads'
    keys f
    shows 'run with sudo'
}

@test "the details have threads, files, sockets and limits" {
    start antics listen "$work/socket"
    open 160 50 "ptop -p $pid"
    shows ' antics listen'
    keys Enter
    for line in "$pid +S  antics" "unix $work/socket" 'tcp 127.0.0.1:[0-9]+ LISTEN' 'open files +[0-9]+ soft'; do
        shows "$line"
    done
}

@test "a signal and a renice are confirmed first" {
    start antics threads 2
    open 80 24 "ptop -p $pid"
    shows ' antics threads'
    keys x Enter n
    shows 'nothing was done'
    keys n 19 Enter y
    shows "reniced $pid"
    [ "$(ps -L -o ni= -p "$pid" | xargs)" = '19 19 19' ]
    keys x stop Enter
    shows "Send stop to $pid \(antics\)\? y/n"
    keys y
    eventually state_is "$pid" T
}

@test "a pid that is reused while the prompt is open gets nothing" {
    need_namespace
    echo 20000 >/proc/sys/kernel/ns_last_pid
    start antics threads 0
    echo 10000 >/proc/sys/kernel/ns_last_pid
    open 80 24 "ptop -p $pid,1 -o +pid"
    shows ' antics threads'
    keys x KILL Enter
    shows 'y/n'
    kill "$pid"
    wait "$pid" || true
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    background sleep 600
    [ "$job" -eq "$pid" ]
    keys y
    shows 'process has gone'
    kill -0 "$pid"
}

@test "columns, threads and the tree are chosen in the view, and saved on request" {
    start antics threads 1
    open 160 50 "ptop -p $pid"
    shows ' antics threads'
    keys o / regions Enter Enter
    shows '\[x\] regions'
    back_to '\[x\] pid'
    back_to 'REGS COMMAND'
    keys H t
    shows "^ *$pid +$pid .* $(wc -l <"/proc/$pid/maps") +antics$"
    [ ! -e config ]
    keys S
    shows 'saved to'
    [ "$(stat -c %a config/auscult/ptop.conf)" = 600 ]
    screen respawn-pane -k "ptop -p $pid -o name"
    hides 'saved to'
    shows 'PID +TID .* REGS COMMAND'
    ptop -b -n 1 -p "$pid" | grep -Eq 'PID USER .* WAIT +COMMAND$'
}

@test "settings of version 1 are read, and a bad line is named but stops nothing" {
    mkdir -p config/auscult
    { cat "$BATS_TEST_DIRNAME/../fixtures/ptop-v1.conf" && echo 'tree = perhaps'; } >config/auscult/ptop.conf
    open 160 50 ptop
    shows 'USER +PSS +FAULTS COMMAND'
    shows 'counters: launch'
    shows "line 12: 'perhaps' is not one of"
}

@test "a recording is stepped through" {
    open 80 24 "ptop --replay $BATS_TEST_DIRNAME/../fixtures/ptop-v1.recording"
    shows 'replay 1/3'
    shows '\[STUCK: mutex\] target'
    keys ']'
    shows 'replay 2/3'
    keys f
    shows 'this is a recording'
}

@test "on a hung machine the row is marked, w says why, and q quits" {
    need_fuse
    for mode in mmap-lock exec-lock fuse-read; do
        start stuck $mode 19
        open 160 50 'ptop -p target -o pid'
        shows "^ *$pid .*\[STUCK: .*\] target"
        shows "^STUCK .*$pid \(target\)"
        keys w
        shows '^The FUSE mount /mnt does not answer'
        back_to 'PID USER'
        keys Enter
        shows '^- Threads'
        keys q
        shows 'ended with 0'
        state_is "$pid" '[SD]'
        kill "$job"
        wait "$job"
        close_screen
        rm -f tmux
    done
}

@test "a process with 10,000 threads is listed, and so are they" {
    start antics threads 10000
    open 80 24 "ptop -p $pid --columns pid,threads,label"
    shows ' 10001 '
    keys H End
    shows "^ *$pid +[0-9]+ +10001 antics$"
    keys q
    shows 'ended with 0'
}

@test "the view reads smaps for its rows, and records only what -p chose" {
    start antics name unchosen
    start antics name chosen
    open 100 24 "ptop -p $pid -d 0.1 --columns pid,pss,%mem,name --record recording"
    shows "^ *$pid +[0-9.]+[KM] +[0-9.]+ +chosen"
    shows REC
    eventually sh -c 'ptop --json --replay recording 2>/dev/null | grep -q chosen'
    keys q
    shows 'ended with 0'
    ptop --json --replay recording | holds "[.processes[].pid] == [$pid] and .system.processes > 2"
}
