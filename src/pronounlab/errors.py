"""Errors that the user can put right, and that are shown without a traceback."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

SHOWN = 50
T = TypeVar("T")


class InputError(Exception):
    """Names the file, row or key at fault, and the remedy."""


def brief(error: Exception) -> str:
    """A library's error, as a sentence of one line."""
    return f"{(' '.join(str(error).split()) or type(error).__name__)[:300].rstrip('.')}."


def listing(subject: object, problems: Sequence[str]) -> InputError:
    """One error for all the problems of a file."""
    if len(problems) == 1:
        return InputError(f"{subject}: {problems[0]}")
    lines = [f"  {problem}" for problem in problems[:SHOWN]]
    if len(problems) > SHOWN:
        lines.append(f"  and {len(problems) - SHOWN} more")
    return InputError("\n".join([f"{subject}: {len(problems)} problems", *lines]))


def refuse(subject: object, problems: Sequence[str]) -> None:
    if problems:
        raise listing(subject, problems)


def all_of(attempts: Iterable[Callable[[], T]]) -> list[T]:
    """Their results, or else one error with the messages of all that fail."""
    results, messages = [], []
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
    """End the program with the message alone."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
