/*
 * snags MODE: code that a simple counter of calls gets wrong. For x86-64.
 *
 *   dispatch  calls "asks", which jumps to getppid, and "rests" in turn from one place, 10 times
 *   circle    calls "circles" 10 times, which loops to its start and ends in a longjmp
 *   data      prints what "constant" reads from among its own instructions
 *   reload    calls "one" in one.so 3 times; then, at that address, "two" in two.so 5 times
 *   alarms    jumps out of 10 signal handlers, and then calls "rests" 10 times
 *   leave     starts a thread and lets its first one exit; is ready
 *   replace   execs `snags tick` in a second thread
 *   relay     its first thread exits, and later its second; then the third does as for tick
 *   tick      calls "rests", waits until that is probed, and calls it 500 times more
 *   quit      "quits" sleeps for 20 ms and exits
 *   prefixes  calls "locks" and "hops", which begin and end with what the kernel will not probe
 *   stall     is ready, and opens what the file "name" names, without touching that text
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/named.h"

static sigjmp_buf back;
static volatile int count;

void circles(int times, void (*then)(int));
unsigned constant(void);
__asm__(".text\n.type circles,@function\ncircles: dec %edi\njg circles\npush %rax\ncall *%rsi\n"
        ".size circles,.-circles\n"
        ".type constant,@function\nconstant: mov 1f(%rip),%eax\nret\n1: .long 0xc3c3c3c3\n"
        ".size constant,.-constant\n");

NAMED static void asks(void)
{
    getppid();
}

NAMED static void rests(void)
{
    count++;
}

NAMED static void spins(void)
{
    count--;
}

NAMED static void jumps_back(int number)
{
    siglongjmp(back, number + 1);
}

static void dispatch(void)
{
    static void (*const volatile table[])(void) = {asks, rests};
    for (volatile int i = 0; i < 20; i++)
        table[i % 2]();
}

static void circle(void)
{
    for (volatile int i = 0; i < 10; i++)
        if (!sigsetjmp(back, 0))
            circles(3, jumps_back);
}

static void data(void)
{
    printf("%x\n", constant());
}

static void visit(const char *path, const char *name, int times)
{
    void *library = dlopen(path, RTLD_NOW);
    for (int i = 0; i < times; i++)
        ((void (*)(void))dlsym(library, name))();
    dlclose(library);
}

static void reload(void)
{
    visit("./one.so", "one", 3);
    visit("./two.so", "two", 5);
}

static void alarms(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = jumps_back}, NULL);
    for (volatile int i = 0; i < 10; i++)
        if (!sigsetjmp(back, 1))
            for (ualarm(1000, 0);;)
                spins();
    for (int i = 0; i < 10; i++)
        rests();
}

static void read_text(const char *path, char *text, size_t capacity)
{
    const int fd = open(path, O_RDONLY);
    const ssize_t size = read(fd, text, capacity - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
}

/* Whether every helper process that attaches probes for our parent is asleep. */
static bool attacher_sleeps(void)
{
    char text[512], path[64], stat[512];
    glob_t files;
    size_t attachers = 0, sleeping = 0;
    snprintf(text, sizeof text, "/proc/%d/task/*/children", getppid());
    glob(text, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        read_text(files.gl_pathv[i], text, sizeof text);
        for (const char *child = strtok(text, " "); child; child = strtok(NULL, " ")) {
            snprintf(path, sizeof path, "/proc/%s/stat", child);
            read_text(path, stat, sizeof stat);
            attachers += strstr(stat, "(auscult-probes) ") != NULL;
            sleeping += strstr(stat, "(auscult-probes) S ") != NULL;
        }
    }
    globfree(&files);
    return attachers && sleeping == attachers;
}

/*
 * The first call makes the kernel take out a breakpoint that no longer counts. With perf events a
 * breakpoint is there before its BPF program, so the tool must also have finished attaching.
 */
static void tick(void)
{
    enum { BREAKPOINT = 0xcc };
    rests();
    while (*(volatile unsigned char *)rests != BREAKPOINT || !attacher_sleeps())
        usleep(1000);
    for (int i = 0; i < 500; i++)
        rests();
}

static void *take_over(void *is_last)
{
    static pthread_t second;
    if (is_last) {
        pthread_join(second, NULL);
        usleep(50000);
        tick();
    } else {
        second = pthread_self();
        usleep(50000);
        pthread_create(&(pthread_t){0}, NULL, take_over, "");
    }
    return NULL;
}

static void relay(void)
{
    pthread_create(&(pthread_t){0}, NULL, take_over, NULL);
    pthread_exit(NULL);
}

static void *stay(void *mode)
{
    if (mode)
        execl("/proc/self/exe", "snags", mode, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    pause();
    return NULL;
}

static void leave(void)
{
    pthread_create(&(pthread_t){0}, NULL, stay, NULL);
    pthread_exit(NULL);
}

static void replace(void)
{
    pthread_create(&(pthread_t){0}, NULL, stay, "tick");
    pause();
}

NAMED static void quits(void)
{
    usleep(20000);
    exit(0);
}

void locks(short *number), hops(void);
__asm__(".text\n.type locks,@function\nlocks: .byte 0x66, 0xf0, 0xff, 0x07\nret\n"
        ".size locks,.-locks\n"
        ".type hops,@function\nhops: nop\n.byte 0x2e, 0xc3\n.size hops,.-hops\n");

static void prefixes(void)
{
    locks(&(short){0});
    hops();
}

static void stall(void)
{
    const char *name = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("name", O_RDONLY), 0);
    printf("ready %d\n", getpid());
    fflush(stdout);
    close(open(name, O_RDONLY));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"dispatch", dispatch}, {"circle", circle}, {"data", data},
                 {"reload", reload},     {"alarms", alarms}, {"leave", leave},
                 {"replace", replace},   {"quit", quits},    {"prefixes", prefixes},
                 {"stall", stall},       {"tick", tick},     {"relay", relay}};
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    fputs("usage: snags MODE\n", stderr);
    return 2;
}
