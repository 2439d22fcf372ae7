"""Errors that the user can put right, and that are shown without a traceback."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

SHOWN = 20


class InputError(Exception):
    """Names the file, row or key at fault, and the remedy."""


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


@contextmanager
def reported() -> Iterator[None]:
    """End the program with the message alone."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
