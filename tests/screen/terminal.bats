#!/usr/bin/env bats
# What the interface does for every view.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

terminal_is_restored() {
    [ "$(screen display -p '#{alternate_on} #{cursor_flag} #{mouse_any_flag}')" = '0 1 0' ] &&
        [ "$(stty -g -F "$(screen display -p '#{pane_tty}')")" = "$(cat modes)" ]
}

@test "the terminal is restored after q, a signal and a crash" {
    for ending in q INT TERM SEGV ABRT; do
        open 80 24 'stty -g >modes; ulimit -c 0; ASAN_OPTIONS=handle_segv=0 ptop'
        shows 'PID USER'
        run ! terminal_is_restored
        if [ $ending = q ]; then keys q; else kill -$ending "$(tool_pid ptop)"; fi
        shows 'ended with'
        eventually terminal_is_restored
        close_screen
        rm -f tmux
    done
}

@test "Ctrl-Z restores the terminal, and fg brings the view back" {
    open 80 24 'PS1=prompt sh -i'
    keys 'stty -g >modes; ptop' Enter
    shows 'PID USER'
    keys C-z
    shows Stopped
    eventually terminal_is_restored
    keys fg Enter
    shows 'PID USER'
    keys '?'
    shows 'THIS VIEW'
}

@test "it ends when the terminal goes away, even with SIGHUP ignored" {
    open 80 24 "trap '' HUP; exec ptop"
    shows 'PID USER'
    monitor=$(screen display -p '#{pane_pid}')
    started+=("$monitor")
    close_screen
    eventually has_ended "$monitor"
}

@test "a signal ends it while the terminal takes nothing" {
    start antics churn 10
    background farterm 600 0 ptop -d 0.01
    eventually pgrep -x -P "$job" ptop
    monitor=$(pgrep -x -P "$job" ptop)
    started+=("$monitor")
    kill -STOP "$job"
    # It stops writing when the pty is full: in the middle of a frame, or between two.
    is_silent() {
        local before
        before=$(grep wchar "/proc/$monitor/task/$monitor/io")
        sleep 0.5
        [ "$(grep wchar "/proc/$monitor/task/$monitor/io")" = "$before" ]
    }
    eventually is_silent
    kill "$monitor"
    eventually has_ended "$monitor"
}

@test "any size will do, and a storm of resizes" {
    open 80 24 'ptop -d 0.05'
    shows 'PID USER'
    for size in '1 1' '2 3' '500 200' '38 10'; do
        read -r width height <<<"$size"
        screen resize-window -x "$width" -y "$height"
        keys Down '?' End '?' W
        keys Escape
    done
    for step in $(seq 60); do screen resize-window -x $((step * 7 % 150 + 1)) -y $((step * 5 % 40 + 1)); done
    screen resize-window -x 38 -y 10
    back_to 'PID .*%CPU .*COMMAND'
    screen resize-window -x 160 -y 50
    shows 'PID USER +NI S +%CPU +TIME THR +VSIZE +RES \+ WAIT +COMMAND'
}

@test "without terminfo or a locale it runs, in ASCII" {
    start antics name 漢字
    open 120 24 "LC_ALL=C TERM=no-such-terminal ptop -d 0.05 -p $pid"
    shows 'name \\xe6\\xbc\\xa2\\xe5'
    shows '^CPU .* [_.:=+*#-]{3}'
    keys q
    shows 'ended with 0'
}

@test "wide names keep the columns aligned, and an escape in a name does nothing" {
    start antics name 漢字漢字漢
    first=$pid
    start antics name $'e\xcc\x81\e[2J\a'
    open 80 24 "ptop -p $first,$pid --columns name,state -o pid"
    shows '^漢字漢字漢 {6}S$'
    shows '\\x1b\[2J\\x07 {4}S$'
}

@test "there is colour, unless NO_COLOR is set" {
    open 80 24 ptop
    shows 'PID USER'
    screen capture-pane -pe | grep -q $'\e\\[36m'
    screen respawn-pane -k 'NO_COLOR=1 ptop -p 1 --columns pid,ppid'
    shows 'PID +PPID'
    [ "$(screen capture-pane -pe | grep -c $'\e\\[3[0-7]m')" -eq 0 ]
}

@test "the mouse sorts, selects and scrolls" {
    start crowd 40 600
    open 80 24 "ptop -p crowd --columns pid,name"
    shows ' crowd'
    titles=$(screen capture-pane -p | grep -n 'PID NAME' | cut -d: -f1)
    click() {
        if [ "$(screen display -p '#{mouse_sgr_flag}')" = 1 ]; then
            keys -l "$(printf '\e[<%d;5;%dM\e[<%d;5;%dm' "$1" "$2" "$1" "$2")"
        else
            keys -H 1b 5b 4d "$(printf %x $((32 + $1)))" 25 "$(printf %x $((32 + $2)))"
            keys -H 1b 5b 4d 23 25 "$(printf %x $((32 + $2)))"
        fi
    }
    keys -l $'\e[99;7q' # an unknown sequence, whose last letter is not the key
    click 0 "$titles"
    shows 'sorted by PID, lowest first'
    click 0 $((titles + 3))
    keys F Enter
    shows "Details  $(pgrep -x crowd | sort -n | sed -n 3p) "
    back_to "^ *$(pgrep -x crowd | sort -n | head -1) crowd"
    click 65 "$titles"
    hides "^ *$(pgrep -x crowd | sort -n | head -1) crowd"
}

@test "over a slow link frames are dropped, not queued" {
    start antics churn 10
    read -r _ written _ queue _ < <(farterm 4 1000 ptop -d 0.02)
    echo "written $written, longest queue $queue"
    [ "$written" -gt 2000 ]
    # All 200 frames would come to 50,000 bytes or more.
    [ "$queue" -lt 12000 ]
}
