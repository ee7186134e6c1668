"""recompile.py: prints "ready PID", and keeps compiling, running and freeing two functions.

Each gets the memory of the other. Only run_east() calls east(), and only run_west() calls west().
"""
import os
import time
from typing import Any, Callable, Dict


def make(name: str) -> Callable[[], None]:
    scope: Dict[str, Any] = {}
    exec(compile(f"def {name}():\n    for _ in range(100000): pass", name + ".py", "exec"), scope)
    return scope.pop(name)


def run_east() -> None:
    make("EAST".lower())()


def run_west() -> None:
    make("WEST".lower())()


print("ready", os.getpid(), flush=True)
end = time.monotonic() + 600
while time.monotonic() < end:
    run_east()
    run_west()
