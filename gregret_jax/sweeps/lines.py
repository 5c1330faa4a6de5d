"""Find the line of a spec that an error refers to."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from gregret_jax._support.errors import BadInput
from gregret_jax.reading.keys import KeyFault, usual_spelling

_KEY = re.compile(r"""(?:^|(?<=[\s{,]))["']?([\w-]+)["']?\s*=|^\s*\[+\s*([\w-]+)\s*\]""")


@contextlib.contextmanager
def at(*where: Any) -> Iterator[None]:
    """Attribute any bad input that the block raises to the spec's key at the path `where`."""
    try:
        yield
    except BadInput as error:
        raise KeyFault(str(error), *where, *getattr(error, "where", ())) from None


def place_of(where: tuple, lines: list[str]) -> str:
    """Return text such as ", line 12" for the key at the path `where`, or "" if it is not found."""
    keys = [["".join(x) for x in _KEY.findall(line.partition("#")[0])] for line in lines]
    start: int | None = None
    found: list[int] = []
    for part in where:
        if isinstance(part, int):
            # In TOML, each table of a list has its own heading, unless the list is written inline.
            start = found[part] if part < len(found) else start
            continue
        below = [
            (n, x)
            for n in range(start or 0, len(lines))
            for x in keys[n][: 1 if start is None else None]
        ]
        found = [n for n, x in below if usual_spelling(x) == usual_spelling(part)]
        exact = [n for n, x in below if x == part != usual_spelling(part)]
        start = next(iter(exact or found), start)
    return "" if start is None else f", line {start + 1}"


def syntax_error(lines: list[str], message: str) -> str:
    """Return a TOML parser's message, reworded with the line's text and a likely cure."""
    place = re.search(r" \(at line (\d+), column \d+\)", message)
    if place is None:
        return f"line {len(lines)}: {message}; close the open bracket or quote"
    line = lines[int(place[1]) - 1].strip(" \t")
    rule = (
        'TOML needs text in straight quotes and numbers such as 0.5 or 1e6: sigma = 0.5, g = "sqrt"'
    )
    if not line.replace("\t", " ").isprintable():
        rule = "it has an invisible character, such as a no-break space; type the line again"
    return f"line {place[1]}: {message[: place.start()]} in {line[:60]!r}; {rule}"
