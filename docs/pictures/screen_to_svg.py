"""Turns the output of `tmux capture-pane -e` into an SVG picture."""

import html
import re
import sys
from dataclasses import dataclass, replace
from typing import Iterator

CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 10
PAPER, INK = "#16181d", "#d8dbe2"
COLORS = ["#000", "#f0665e", "#6fcf7c", "#e5c15c", "#6c9ff0", "#c88ae6", "#5cc8d6", INK]


@dataclass(frozen=True)
class Style:
    color: str = INK
    bold: bool = False
    faint: bool = False
    reverse: bool = False


def restyle(style: Style, codes: str) -> Style:
    for code in map(int, (codes or "0").split(";")):
        style = replace(
            Style() if code == 0 else style,
            **{1: {"bold": True}, 2: {"faint": True}, 7: {"reverse": True}, 39: {"color": INK}}.get(code, {}),
        )
        if 30 <= code <= 37:
            style = replace(style, color=COLORS[code - 30])
    return style


def draw_run(text: str, style: Style, row: int, column: int) -> Iterator[str]:
    x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
    if style.reverse:
        yield f'<rect x="{x:.1f}" y="{y}" width="{len(text) * CELL_WIDTH + 0.5:.1f}" height="{CELL_HEIGHT}" fill="{style.color}"/>'
    look = f'fill="{PAPER if style.reverse else style.color}"' + ' font-weight="bold"' * style.bold + ' opacity=".6"' * style.faint
    for word in re.finditer(r"\S+", text):
        yield (
            f'<text x="{x + word.start() * CELL_WIDTH:.1f}" y="{y + 14}" '
            f'textLength="{len(word[0]) * CELL_WIDTH:.1f}" {look}>{html.escape(word[0])}</text>'
        )


def main() -> None:
    lines = sys.stdin.read().splitlines()
    style, shapes, columns = Style(), [], 0
    for row, line in enumerate(lines):
        column = 0
        for index, piece in enumerate(re.split(r"\033\[([0-9;]*)m", line)):
            if index % 2:
                style = restyle(style, piece)
            elif piece:
                shapes += draw_run(piece, style, row, column)
                column += len(piece)
        columns = max(columns, column)
    width, height = round(columns * CELL_WIDTH) + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="monospace" font-size="14">')
    print(f'<rect width="100%" height="100%" rx="6" fill="{PAPER}"/>', *shapes, "</svg>", sep="\n")


main()
