"""churn.py: prints "ready PID", and then makes very short calls of every kind for ten minutes.

A function's name has those of its callers in it: a_b_c is only ever called by a_b, on a line that
names it. So a stack can be checked against this file, which `churn.py check <JSON` does for the
report of sample. It prints the numbers of samples that are whole, torn and impossible, and then the
impossible stacks.
"""
import functools
import json
import linecache
import math
import os
import re
import sys
import time
import zlib
from typing import Any, Dict, Iterator, List

TEXT = bytes(range(256)) * 16


def main_red_one_leaf(n: int) -> int:
    return n + 1


def main_red_one(n: int) -> int:
    return main_red_one_leaf(n) * 2


def main_red_two(n: int) -> int:
    return n * n


def main_red(n: int) -> int:
    n = main_red_one(n)
    return main_red_two(n)


def main_blue_one_leaf(n: int) -> int:
    return n - 1


def main_blue_one(n: int) -> int:
    return main_blue_one_leaf(n) * 3


def main_blue_two(n: int) -> int:
    return n + n


def main_blue(n: int) -> int:
    n = main_blue_one(n)
    return main_blue_two(n)


def main_odd_numbers_leaf(n: int) -> int:
    return 2 * n + 1


def main_odd_numbers(count: int) -> Iterator[int]:
    for n in range(count):
        odd = main_odd_numbers_leaf(n)
        yield odd


def main_odd_use(n: int) -> int:
    return n % 7


def main_odd(count: int) -> None:
    for n in main_odd_numbers(count):
        main_odd_use(n)


def main_even_numbers_inner(count: int) -> Iterator[int]:
    for n in range(count):
        yield 2 * n


def main_even_numbers(count: int) -> Iterator[int]:
    yield from main_even_numbers_inner(count)


def main_even(count: int) -> None:
    for n in main_even_numbers(count):
        math.factorial(20)


def main_sort_key_leaf(n: int) -> int:
    return -n


def main_sort_key(n: int) -> int:
    return main_sort_key_leaf(n)


def main_sort_add(a: int, b: int) -> int:
    return a + b


def main_sort(count: int) -> int:
    numbers = sorted(range(count), key=main_sort_key)
    return functools.reduce(main_sort_add, numbers)


def main_fail_leaf(n: int) -> None:
    raise ValueError(n)


def main_fail(n: int) -> None:
    try:
        main_fail_leaf(n)
    except ValueError:
        pass


def main_pack() -> None:
    zlib.crc32(TEXT)
    math.factorial(100)


def main(end: float) -> None:
    while time.monotonic() < end:
        for n in range(10):
            main_red(n)
            main_blue(n)
        main_odd(10)
        main_even(10)
        main_sort(10)
        main_fail(1)
        main_pack()


def is_possible(frames: List[Dict[str, Any]]) -> bool:
    name, line = "<module>", "main("
    for frame in frames[1:] if frames[0]["function"] == name else frames:
        function = frame["function"] or ""
        if frame.get("runtime"):
            if function.rpartition("_")[0] != name.replace("<module>", ""):
                return False
            if not re.search(function + r"\b", line):
                return False
            name, line = function, linecache.getline(__file__, frame["line"] or 0)
        elif "libz." in (frame["module"] or "") and "zlib." not in line:
            return False
    return True


def check() -> None:
    totals = {"whole": 0, "torn": 0, "impossible": 0}
    faults = []
    for stack in json.load(sys.stdin)["stacks"]:
        frames = stack["frames"]
        names = [f"{frame['function']}:{frame.get('line')}" for frame in frames]
        if any("frames not seen" in name for name in names) and not frames[0].get("runtime"):
            continue
        if names[0].startswith("[stack cut]"):
            totals["torn"] += stack["count"]
        elif not is_possible(frames):
            totals["impossible"] += stack["count"]
            faults.append(f"{stack['count']} {' '.join(names)}")
        elif "[stack changed" in names[-1]:
            totals["torn"] += stack["count"]
        elif frames[0].get("runtime"):
            totals["whole"] += stack["count"]
    print(*totals.values())
    print(*faults, sep="\n")


if sys.argv[1:] == ["check"]:
    check()
else:
    print("ready", os.getpid(), flush=True)
    main(time.monotonic() + 600)
