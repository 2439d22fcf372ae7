import io
import sys
import time

import pytest

from pronounlab import progress


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_on_a_terminal_and_lines_in_a_log(monkeypatch, terminal):
    output = io.StringIO()
    output.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", output)
    monkeypatch.setattr(progress, "INTERVAL", 0)
    for _ in progress.track(range(2), "work"):
        time.sleep(1.1 * terminal)  # a bar waits a second before it shows
    assert " left" in output.getvalue()
    assert "work:  50%|" in output.getvalue() if terminal else output.getvalue() == "  work: 50%, 0:00:00 left\n"
