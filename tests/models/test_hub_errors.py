"""What the hub's failures are called. The hub and the proxy are one stand-in on the loopback address."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN_SETTINGS = "Please enable access to public gated repositories in your fine-grained token settings."
#: By model: the answer's status and headers, and the error and words that it must give.
CASES = {
    "gated": (403, {"X-Error-Code": "GatedRepo"}, "Gated", "accept its terms"),
    "narrow-token": (403, {"X-Error-Message": TOKEN_SETTINGS}, "Gated", "fine-grained token settings"),
    "old-token": (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "InputError", "HF_TOKEN"),
    "firewall": (403, {}, "Unreachable", "a proxy or a firewall"),
    "misspelt": (401, {"X-Error-Code": "RepoNotFound"}, "InputError", "does not exist"),
}
# huggingface_hub reads its environment once, on import.
ASK = """
import json, sys
from pronounlab.errors import InputError
from pronounlab.models.hub import fetch
for name in sys.argv[1:]:
    try:
        fetch(f"someone/{name}")
    except InputError as error:
        print(json.dumps([type(error).__name__, str(error)]))
"""


class StandIn(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers, *_ = CASES[self.path.split("/")[2]]
        self.answer(status, headers)

    def do_CONNECT(self):
        self.answer(407, {})

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": "0"}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def ask(names, cache, **variables):
    kept = [key for key in os.environ if not key.startswith("HF_") and not key.lower().endswith("_proxy")]
    environment = {key: os.environ[key] for key in kept} | {"HF_HOME": str(cache), **variables}
    result = subprocess.run([sys.executable, "-c", ASK, *names], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_refusal_has_its_own_remedy(address, tmp_path):
    errors = ask(CASES, tmp_path, HF_ENDPOINT=f"http://{address}")
    for (kind, message), (*_, expected_kind, words) in zip(errors, CASES.values(), strict=True):
        assert kind == expected_kind, message
        assert words in message


def test_a_proxy_that_wants_a_password_is_named(address, tmp_path):
    ((kind, message),) = ask(["model"], tmp_path, HF_ENDPOINT=f"https://{address}", HTTPS_PROXY=f"http://{address}")
    assert kind == "Unreachable"
    assert "407" in message
    assert "HTTPS_PROXY" in message
