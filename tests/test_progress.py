import io
import sys
import time
from types import SimpleNamespace

import pytest

from pronounlab import progress


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_on_a_terminal_and_lines_in_a_log(monkeypatch, terminal):
    output = io.StringIO()
    output.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", output)
    monkeypatch.setattr(progress, "INTERVAL", 0)
    for _ in progress.track(range(4), "work"):
        time.sleep(0.55 * terminal)  # a bar waits a second before it shows
    assert " left" in output.getvalue()
    assert "work:  50%|" in output.getvalue() if terminal else output.getvalue().startswith("  work: 50%, 0:00:00")


def test_a_slow_first_part_does_not_count_towards_the_time_left(monkeypatch, capsys):
    clock = iter([0, 600, 620])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    work = progress.Progress("work", 5)
    work.advance()
    work.advance()
    assert capsys.readouterr().err == "  work: 40%, 0:01:00 left\n"


def test_many_short_parts_are_not_silent_and_a_line_tells_of_the_whole(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for _ in progress.track(range(3), "layers"):
        for _ in progress.track(range(5), "steps"):
            clock.now += 2  # so a layer takes 10 of the 15 seconds between two lines
    assert capsys.readouterr().err == "  steps: 60%, 0:00:04 left; layers: 33%, 0:00:14 left\n"
