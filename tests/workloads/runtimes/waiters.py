"""waiters.py MODE DUMP: prints "ready PID", and its threads wait for ten minutes.

idle: each thread waits for work in another way, some from inside C code, a generator or recursion.
locks: threads wait for locks and for each other, as their names say.
results: threads wait for a semaphore, for futures, and for the results of a pool.
successor: the thread of that name has the pthread_t of one that has ended.
tasks: an event loop has suspended tasks.
gil: "spinner" keeps the GIL inside a C function, and "starved" wants it.
rivals: 20 threads compete for the GIL. They go from before() to after() once the file "move"
    exists.
deep: the main thread sleeps at the end of 3,000 calls.
forked: a child prints "child PID", and sleeps.
nested: the main thread sleeps in a subinterpreter.

SIGUSR1 has faulthandler write every thread's stack to DUMP.
"""
import asyncio
import concurrent.futures
import contextlib
import ctypes
import faulthandler
import importlib
import multiprocessing.pool
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, AsyncIterator, Callable, Iterator, List

libc = ctypes.CDLL(None)
never = threading.Event()


def start(function: Callable[..., object], *arguments: object, name: str = "") -> threading.Thread:
    thread = threading.Thread(
        target=function, args=arguments, name=name or function.__name__, daemon=True
    )
    thread.start()
    return thread


def compare(left: int, right: int) -> int:
    never.wait()
    return 0


def sorter() -> None:
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, callback)


def orders() -> Iterator[int]:
    yield queue.Queue().get()


class Café:
    def __init__(self) -> None:
        self.bill = sum(
            order
            for order in orders()
        )


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    time.sleep(600)


def idle() -> None:
    start(sorter)
    start(Café, name="waiter of a name that is far too long for the kernel, and has a ☕")
    start(descend, 90)
    start(asyncio.new_event_loop().run_forever)
    pool = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="pool")
    pool.submit(int).result()
    never.wait(600)


def hold(lock: Any, held: threading.Event) -> None:
    with lock:
        held.set()
        time.sleep(600)


def want(lock: Any) -> None:
    with lock:
        pass


@contextlib.contextmanager
def guard(lock: Any) -> Iterator[None]:
    with lock:
        yield


def leave_and_sleep(lock: Any, held: threading.Event) -> None:
    with lock:
        pass
    lock.acquire()
    held.set()
    time.sleep(600)


def contend(name: str, lock: Any, manager: Any, holder: Callable[..., None] = hold) -> None:
    held = threading.Event()
    start(holder, manager or lock, held, name="has " + name)
    held.wait()
    start(want, lock, name="wants " + name)


def locks() -> None:
    guarded, inner = threading.Lock(), threading.Lock()
    contend("lock", threading.Lock(), None)
    contend("rlock", threading.RLock(), None)
    contend("guarded", guarded, guard(guarded))
    contend("condition", inner, threading.Condition(inner))
    contend("bare", threading.Lock(), None, leave_and_sleep)
    start(start(time.sleep, 600, name="joined").join, name="joins")
    time.sleep(600)


def results() -> None:
    future: Any = concurrent.futures.Future()
    pool = multiprocessing.pool.ThreadPool(1)
    start(threading.Semaphore(0).acquire, name="for semaphore")
    start(future.result, name="for result")
    start(future.exception, name="for exception")
    start(concurrent.futures.wait, [future], name="for all")
    start(list, concurrent.futures.as_completed([future]), name="for any")
    start(pool.map, time.sleep, [600], name="for map")
    start(list, pool.imap(time.sleep, [600]), name="for imap")
    time.sleep(600)


def successor() -> None:
    ended = set()
    while True:
        leave = threading.Event()
        thread = start(leave.wait, name="successor")
        if thread.ident in ended:
            time.sleep(600)
        ended.add(thread.ident)
        leave.set()
        thread.join()


async def fetch() -> None:
    await asyncio.sleep(600)


async def rows() -> AsyncIterator[int]:
    await asyncio.Queue().get()
    yield 1


async def scan() -> None:
    async for _ in rows():
        pass


async def supervise() -> None:
    await asyncio.ensure_future(scan())


async def serve() -> None:
    boss = asyncio.create_task(supervise(), name="boss")
    await asyncio.gather(boss, *(fetch() for _ in range(1000)))


def tasks() -> None:
    asyncio.run(serve())


def starved() -> None:
    while True:
        time.sleep(0.01)


def spinner() -> None:
    ctypes.PyDLL(None).sleep(600)


def gil() -> None:
    start(starved)
    threading.current_thread().name = "spinner"
    spinner()


def before(moved: List[bool]) -> None:
    while not moved:
        pass


def after() -> None:
    while True:
        pass


def rival(go: threading.Event, moved: List[bool]) -> None:
    go.wait()
    before(moved)
    after()


def rivals() -> None:
    go = threading.Event()
    moved: List[bool] = []
    for _ in range(20):
        start(rival, go, moved)
    go.set()
    while not os.path.exists("move"):
        time.sleep(0.01)
    moved.append(True)
    time.sleep(600)


def deep() -> None:
    sys.setrecursionlimit(4000)
    descend(3000)


def forked() -> None:
    if os.fork() == 0:
        print("child", os.getpid(), flush=True)
        descend(0)
    os.wait()


def nested() -> None:
    if sys.version_info >= (3, 13):
        module = importlib.import_module("_interpreters")
    else:
        module = importlib.import_module("_xxsubinterpreters")
    module.run_string(module.create(), "import time\ndef doze(): time.sleep(600)\ndoze()")


with open(sys.argv[2], "w", encoding="utf-8") as dump:
    faulthandler.register(signal.SIGUSR1, dump)
    print("ready", os.getpid(), flush=True)
    globals()[sys.argv[1]]()
