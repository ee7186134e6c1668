"""usage: alternate.py MODE [GATE]: does different things in two functions, by turns, at full speed.

An event can so be told from its call or its path, and has only one right stack. With a GATE, which
is a named pipe, it starts when a writer has come and gone, and ends when another has.

calls     left() and right() each ask for their own path
threads   the same, each in a thread that does nothing else
forks     the same, each in a child that ends at once
compiled  each function is compiled, asks for a path that has its name, and is freed
siblings  each of several children compiles a function of its own, at the same address
sleeps    left() sleeps in clock_nanosleep, and right() in a select
naps      the same, but only a few times, and for long
libraries left() is busy in zlib, and right() in the C library; it never ends
bursts    is busy for two milliseconds in work(), and then sleeps in rest(); it never ends
"""

import ctypes
import os
import select
import sys
import threading
import time
import zlib
from typing import Callable, Dict

ROUNDS = 300


def left() -> None:
    os.access("/auscult-none/left", os.F_OK)


def right() -> None:
    os.access("/auscult-none/right", os.F_OK)


def calls() -> None:
    for _ in range(ROUNDS):
        left()  # calls left
        right()  # calls right


def threads() -> None:
    for target in [left, right] * 50:
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()


def forks() -> None:
    for target in [left, right] * 10:
        if os.fork() == 0:
            target()
            os._exit(0)
        os.wait()


def compiled() -> None:
    for i in range(1000, 1000 + ROUNDS):
        names: Dict[str, object] = {"os": os}
        blanks = "\n" * (i % 7)
        exec(
            f"def f{i}():{blanks}\n os.access('/auscult-none/f{i}/{2 + i % 7}', 0)\nf{i}()",
            names,
        )
        names.clear()


def siblings() -> None:
    for i in range(1000, 1020):
        if os.fork() == 0:
            exec(f"def f{i}():\n os.access('/auscult-none/f{i}/2', 0)\nf{i}()", {"os": os})
            os._exit(0)
        os.wait()


def sleep_left(seconds: float) -> None:
    time.sleep(seconds)


def sleep_right(seconds: float) -> None:
    select.select([], [], [], seconds)


def sleeps(rounds: int = 100, seconds: float = 0.0001) -> None:
    for _ in range(rounds):
        sleep_left(seconds)
        sleep_right(seconds)


def naps() -> None:
    sleeps(4, 0.2)


def libraries() -> None:
    data = b"x" * 60000
    spans = ctypes.CDLL(None).strspn

    def busy_left() -> None:
        zlib.crc32(data)

    def busy_right() -> None:
        spans(data, b"abcdefghijklmnopqrstuvwxyz")

    while True:
        busy_left()
        busy_right()


def work() -> None:
    end = time.perf_counter() + 0.002
    while time.perf_counter() < end:
        pass


def rest() -> None:
    time.sleep(0.003)


def bursts() -> None:
    while True:
        work()
        rest()


def pass_gate() -> None:
    if len(sys.argv) > 2:
        with open(sys.argv[2], "rb") as gate:
            gate.read()


mode: Callable[[], None] = globals()[sys.argv[1]]
print("ready", os.getpid(), flush=True)
pass_gate()
mode()
print("done", flush=True)
pass_gate()
