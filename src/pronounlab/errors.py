"""Errors that the user can put right, and that are shown without a traceback."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

MOST_PROBLEMS_SHOWN = 50
MOST_CHARACTERS_QUOTED = 300  # of a library's error
T = TypeVar("T")


class InputError(Exception):
    """The user's input cannot be used. The message names the file, row or key at fault, and the remedy."""


def brief(error: Exception) -> str:
    """Shorten a library's error to a sentence of one line."""
    line = " ".join(str(error).split())
    if not line:
        line = type(error).__name__
    return line[:MOST_CHARACTERS_QUOTED].rstrip(".") + "."


def listing(subject: object, problems: Sequence[str]) -> InputError:
    """Return one error that lists all the problems of a subject, such as a file."""
    if len(problems) == 1:
        return InputError(f"{subject}: {problems[0]}")
    lines = [f"  {problem}" for problem in problems[:MOST_PROBLEMS_SHOWN]]
    if len(problems) > MOST_PROBLEMS_SHOWN:
        lines.append(f"  and {len(problems) - MOST_PROBLEMS_SHOWN} more")
    return InputError("\n".join([f"{subject}: {len(problems)} problems", *lines]))


def refuse(subject: object, problems: Sequence[str]) -> None:
    """Raise one error that lists the subject's problems, if there are any."""
    if problems:
        raise listing(subject, problems)


def all_of(attempts: Iterable[Callable[[], T]]) -> list[T]:
    """Call every function and return their results. If any fail, raise one error with all their messages."""
    results = []
    messages = []
    for attempt in attempts:
        try:
            results.append(attempt())
        except InputError as error:
            messages.append(str(error))
    if messages:
        raise InputError("\n".join(dict.fromkeys(messages)))
    return results


@contextmanager
def reported() -> Iterator[None]:
    """End the program at an InputError, with its message and no traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
