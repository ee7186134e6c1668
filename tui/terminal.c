#include "tui/terminal.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/base/clock.h"
#include "libcore/base/map.h"
#include "tui/restore.h"
#include "tui/terminfo.h"

/*
 * Neither a pty nor ssh pushes back until far too much is queued. So each frame ends with a request
 * for the terminal's status, and the answer tells that the frame has arrived.
 */
#define STATUS_REQUEST "\033[5n"
#define STATUS_ANSWER "\033[0n"
#define ANSWER_TIMEOUT_NS (10 * SECOND_NS)
#define FIRST_TIMEOUT_NS (3 * SECOND_NS)
#define CLOSE_TIMEOUT_NS (300 * MILLISECOND_NS)
enum {
    KEY_ANSWER = KEY_MAX + 1000,
    MAX_FRAMES_IN_FLIGHT = 2,
    MAX_FIRST_FRAMES = 6,
    ESCAPE_DELAY_MS = 50
};

static struct {
    SCREEN *screen;
    FILE *input;
    bool asks, has_answered;
    int in_flight;
    int64_t answered_ns, typed_ns;
    uint64_t frame_hash, shown_hash;
} terminal;

static const char *capability(const char *name)
{
    const char *value = tigetstr(name);
    return value && (intptr_t)value != -1 ? value : "";
}

static void arm_restore(const struct termios *modes)
{
    static const char *const undoing[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    AUTO_BUFFER struct buffer reset = {0};
    buffer_add_text(&reset, has_mouse() ? "\033[?1006;1000l" : "");
    for (size_t i = 0; i < COUNT_OF(undoing); i++) {
        const char *text = capability(undoing[i]);
        const char *padding = strstr(text, "$<");
        buffer_add(&reset, text, padding ? (size_t)(padding - text) : strlen(text));
    }
    restore_arm(STDOUT_FILENO, modes, buffer_text(&reset));
}

/* Terminals send these in either of two forms, whatever their description says. */
static void define_keys(void)
{
    static const struct {
        const char *sequence;
        int key;
    } keys[] = {
        {"\033[A", KEY_UP},    {"\033[B", KEY_DOWN}, {"\033[C", KEY_RIGHT},
        {"\033[D", KEY_LEFT},  {"\033OA", KEY_UP},   {"\033OB", KEY_DOWN},
        {"\033OC", KEY_RIGHT}, {"\033OD", KEY_LEFT}, {"\033[H", KEY_HOME},
        {"\033[F", KEY_END},   {"\033OH", KEY_HOME}, {"\033OF", KEY_END},
        {"\033[1~", KEY_HOME}, {"\033[4~", KEY_END}, {STATUS_ANSWER, KEY_ANSWER},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (key_defined(keys[i].sequence) == 0)
            define_key(keys[i].sequence, keys[i].key);
}

static void set_modes(void)
{
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    leaveok(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    mouseinterval(0);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);

    /* Ctrl-S would block us in a write, which looks like a hang. */
    struct termios modes;
    if (tcgetattr(STDOUT_FILENO, &modes) == 0) {
        modes.c_iflag &= ~(tcflag_t)IXON;
        tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
        def_prog_mode();
    }
}

static void close_input(void)
{
    if (terminal.input && terminal.input != stdin)
        fclose(terminal.input);
    terminal.input = NULL;
}

bool terminal_is_there(struct error *error)
{
    return isatty(STDOUT_FILENO) ||
           fail(error, ERROR_FAILED, "the live view needs a terminal; with ssh, use -t");
}

bool terminal_open(struct error *error)
{
    struct termios modes = {0};
    if (!terminal_is_there(error))
        return false;
    tcgetattr(STDOUT_FILENO, &modes);
    terminal.input = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    terminal.screen = terminal.input ? newterm(terminfo_choose(), stdout, terminal.input) : NULL;
    if (!terminal.screen || !*capability("cup")) {
        if (terminal.screen)
            endwin();
        close_input();
        return fail(error, ERROR_FAILED, "this terminal cannot show the live view; set TERM");
    }
    set_modes();
    define_keys();
    theme_start();
    arm_restore(&modes);
    terminal.asks = strcmp(capability("u7"), "\033[6n") == 0;
    terminal_reset();
    return true;
}

int terminal_input_fd(void)
{
    return fileno(terminal.input);
}

bool terminal_is_gone(void)
{
    struct pollfd state = {.fd = terminal_input_fd()};
    return poll(&state, 1, 0) > 0;
}

static void note_answer(void)
{
    terminal.has_answered = true;
    terminal.in_flight = MAX(terminal.in_flight - 1, 0);
    terminal.answered_ns = clock_now_ns();
}

/* An answer that came after we had left would be typed into the shell. */
static void leave(void)
{
    const int64_t deadline_ns = clock_now_ns() + CLOSE_TIMEOUT_NS;
    while (terminal.in_flight && !terminal_is_gone() && clock_now_ns() < deadline_ns) {
        const int key = getch();
        if (key == KEY_ANSWER)
            note_answer();
        else if (key == ERR)
            poll(&(struct pollfd){terminal_input_fd(), POLLIN, 0}, 1, ESCAPE_DELAY_MS);
    }
    terminal.in_flight = 0;
    restore_watch_writes(true);
    endwin();
    restore_watch_writes(false);
}

void terminal_close(void)
{
    leave();
    restore_disarm();
    delscreen(terminal.screen);
    close_input();
}

void terminal_suspend(void)
{
    struct sigaction handler;
    leave();
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &handler, NULL);
    reset_prog_mode();
    terminal_reset();
}

void terminal_reset(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    clearok(curscr, true);
    terminal.shown_hash = 0;
}

static bool read_mouse(struct input *input)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return false;
    *input = (struct input){.key = INPUT_CLICK, .row = event.y, .column = event.x};
    if (event.bstate & BUTTON4_PRESSED)
        input->key = INPUT_WHEEL_UP;
    else if (event.bstate & BUTTON5_PRESSED)
        input->key = INPUT_WHEEL_DOWN;
    return input->key != INPUT_CLICK || event.bstate & BUTTON1_PRESSED;
}

static bool translate(int code, struct input *input)
{
    static const int pairs[][2] = {
        {KEY_UP, INPUT_UP},
        {KEY_DOWN, INPUT_DOWN},
        {KEY_LEFT, INPUT_LEFT},
        {KEY_RIGHT, INPUT_RIGHT},
        {KEY_PPAGE, INPUT_PAGE_UP},
        {KEY_NPAGE, INPUT_PAGE_DOWN},
        {KEY_HOME, INPUT_HOME},
        {KEY_END, INPUT_END},
        {KEY_ENTER, INPUT_ENTER},
        {'\r', INPUT_ENTER},
        {KEY_BACKSPACE, INPUT_BACKSPACE},
        {'\b', INPUT_BACKSPACE},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][0] == code) {
            *input = (struct input){.key = pairs[i][1]};
            return true;
        }
    }
    *input = (struct input){.key = code};
    return code > 0 && code <= UINT8_MAX;
}

/* The rest of a control sequence that curses does not know must not pass for keys. */
static bool skip_unknown_sequence(void)
{
    int code = getch();
    if (code != '[') {
        if (code != ERR)
            ungetch(code);
        return false;
    }
    while ((code = getch()) >= ' ' && code < '@')
        continue;
    return true;
}

bool terminal_read(struct input *input)
{
    for (int code; (code = getch()) != ERR;) {
        terminal.typed_ns = clock_now_ns();
        if (code == KEY_ANSWER)
            note_answer();
        else if (code == INPUT_ESCAPE && skip_unknown_sequence())
            continue;
        else if (code == KEY_MOUSE ? read_mouse(input) : translate(code, input))
            return true;
    }
    return false;
}

/* A terminal that has not answered yet may never do so, so we wait for it only briefly. */
static bool is_behind(void)
{
    const int64_t silence_ns = clock_now_ns() - terminal.answered_ns;
    const bool has_typed = terminal.typed_ns > terminal.answered_ns;
    if (!terminal.in_flight)
        return false;
    /* From one that has answered, silence means a stalled link, unless keys still come through. */
    if (silence_ns > ANSWER_TIMEOUT_NS && (!terminal.has_answered || has_typed)) {
        terminal.asks = terminal.has_answered;
        terminal.in_flight = 0;
    }
    if (terminal.has_answered)
        return terminal.in_flight >= MAX_FRAMES_IN_FLIGHT;
    return terminal.in_flight >= MAX_FIRST_FRAMES && silence_ns < FIRST_TIMEOUT_NS && !has_typed;
}

bool terminal_is_ready(void)
{
    return !is_behind() && poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, 0) > 0;
}

void terminal_begin_frame(int *rows, int *columns)
{
    theme_use(STYLE_PLAIN);
    erase();
    getmaxyx(stdscr, *rows, *columns);
    terminal.frame_hash = 1;
}

void terminal_put(int row, int column, enum style style, const char *text)
{
    const uint64_t where = (uint64_t)row << 32 | (uint64_t)column << 8 | style;
    terminal.frame_hash =
        hash_mix(hash_mix(terminal.frame_hash, where), hash_bytes(text, strlen(text)));
    theme_use(style);
    mvaddstr(row, column, text);
}

void terminal_end_frame(void)
{
    restore_watch_writes(true);
    refresh();
    const bool asks = terminal.asks && terminal.frame_hash != terminal.shown_hash;
    terminal.shown_hash = terminal.frame_hash;
    if (asks && write(STDOUT_FILENO, STATUS_REQUEST, sizeof STATUS_REQUEST - 1) > 0 &&
        terminal.in_flight++ == 0)
        terminal.answered_ns = clock_now_ns();
    restore_watch_writes(false);
}
