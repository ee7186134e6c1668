"""locks.py healthy|rlock|timed|ring|abandoned|foreign|unowned [FILE]

It prints "ready PID" and runs for a minute.

healthy: a pool, a queue and an event loop are idle, and three threads take turns to accept. Once
    the file "contend" exists, others compete for one lock, and wait for a busy owner's.
rlock: two threads with long names each hold one RLock and want the other, and a third joins one.
    It maps FILE as code, if that is given.
timed: two threads each hold one RLock and want the other, one of them with a timeout.
ring: each of 200 threads holds an RLock and wants the next one's.
abandoned: a thread wants an RLock whose owner has ended.
foreign: a thread wants an RLock whose owner is a thread of C that has left Python. FILE has the
    function call_in_thread().
unowned: a thread wants a Lock that was taken by a bare acquire().
"""
import asyncio
import ctypes
import mmap
import os
import queue
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable


def spawn(name: str, job: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=job, name=name, args=arguments, daemon=True)
    thread.start()
    return thread


def accept_in_turn(lock: Any, listener: socket.socket) -> None:
    with lock:
        listener.accept()


def work_under(lock: Any, rounds: int) -> None:
    while True:
        with lock:
            for _ in range(rounds):
                time.sleep(0.005)


def take_both(first: Any, second: Any, barrier: threading.Barrier) -> None:
    with first:
        barrier.wait()
        with second:
            pass


def take(lock: Any) -> None:
    with lock:
        pass


async def await_nothing() -> None:
    await asyncio.Event().wait()


mode = sys.argv[1]
till, stock, plain = threading.RLock(), threading.RLock(), threading.Lock()
if mode == "healthy":
    pool = ThreadPoolExecutor(3)
    list(pool.map(time.sleep, [0.01] * 3))
    spawn("consumer", queue.Queue().get)
    spawn("loop", asyncio.run, await_nothing())
    server = socket.create_server(("127.0.0.1", 0))
    for _ in range(3):
        spawn("acceptor", accept_in_turn, plain, server)
elif mode == "rlock":
    if sys.argv[2:]:
        code = mmap.mmap(os.open(sys.argv[2], os.O_RDONLY), 1, mmap.MAP_PRIVATE, mmap.PROT_EXEC)
    both = threading.Barrier(2)
    refund = spawn("refund-of-order-123456", take_both, till, stock, both)
    spawn("restock-of-shelf-654321", take_both, stock, till, both)
    spawn("auditor", refund.join)
elif mode == "timed":
    both = threading.Barrier(2)
    spawn("refund", take_both, till, stock, both)
    spawn("restock", lambda: (stock.acquire(), both.wait(), till.acquire(timeout=600)))
elif mode == "ring":
    ring = [threading.RLock() for _ in range(200)]
    everyone = threading.Barrier(len(ring))
    for place, held in enumerate(ring):
        spawn("link", take_both, held, ring[place - 1], everyone)
elif mode == "abandoned":
    # The waiter exists first, so that it does not get the id of the thread that has ended.
    taken = threading.Event()
    spawn("waiter", lambda: taken.wait() and take(till))
    spawn("careless", till.acquire).join()
    taken.set()
elif mode == "foreign":
    taken = threading.Event()
    enter = ctypes.CFUNCTYPE(None)(lambda: till.acquire() and taken.set())
    ctypes.CDLL(sys.argv[2]).call_in_thread(enter)
    taken.wait()
    spawn("waiter", take, till)
else:
    plain.acquire()
    spawn("waiter", take, plain)
print("ready", os.getpid(), flush=True)

end = time.monotonic() + 60
while mode == "healthy" and not os.path.exists("contend") and time.monotonic() < end:
    time.sleep(0.1)
if mode == "healthy":
    for _ in range(4):
        spawn("contender", work_under, till, 1)
        spawn("patient", work_under, stock, 100000)
    print("contending", flush=True)
time.sleep(max(end - time.monotonic(), 0))
os._exit(0)
