"""The authors' prompt, with a script of our own words in the place of theirs."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pronounlab.errors import InputError
from pronounlab.tasks import sources
from pronounlab.tasks.pronouns.authors import locate_prompt
from pronounlab.tasks.pronouns.readers import read_prompt

SCRIPT = """raise SystemExit("the script was run")
PROMPT_TEMPLATE = ("Read: {input_text}\\n" "{question}\\nSay:\\n")

def make_question(case, rng):
    options = ["a", "b", "c"]
    return f"Which one? {options[0]}, {options[1]}, {options[2]}"
"""
TEMPLATE = "Read: {text}\nWhich one? {options}\nSay:\n"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The script's file, which a server of this test offers as the pinned download."""
    path = tmp_path / "script.py"
    path.write_text(SCRIPT)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/script.py"
        pin = sources.AUTHORS_SCRIPT._replace(url=url, sha256=hashlib.sha256(SCRIPT.encode()).hexdigest())
        monkeypatch.setattr(sources, "AUTHORS_SCRIPT", pin)
        yield path
        server.shutdown()


def test_the_script_is_fetched_once_and_read_without_running(script):
    assert read_prompt(locate_prompt("authors")).template == TEMPLATE
    script.unlink()
    assert read_prompt(locate_prompt("authors")).template == TEMPLATE


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_local_copy_gives_the_same_prompt(script, line_end):
    script.write_bytes(SCRIPT.replace("\n", line_end).encode())
    assert read_prompt(locate_prompt(str(script))).template == TEMPLATE


def test_a_changed_or_missing_script_is_refused_with_the_remedy(script):
    script.write_text(SCRIPT.replace("Which", "What"))
    with pytest.raises(InputError, match="is not the authors' script"):
        read_prompt(script)
    with pytest.raises(InputError, match=r"not the pinned file\. Download it elsewhere"):
        locate_prompt("authors")
    script.unlink()
    with pytest.raises(InputError, match="cannot be read"):
        read_prompt(script)
