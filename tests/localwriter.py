"""A stand-in for an OpenAI-compatible server on the loopback address."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop"):
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}]}


@contextmanager
def serve(answer, rejects=()):
    """`answer` gives a status and a body for a prompt. Yields the address, and the requests so far.

    `rejects` are the options that it does not support.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
            status, body = answer(request["messages"][0]["content"])
            for option in [option for option in rejects if option in request][:1]:
                status, body = 400, {"error": {"message": f"Unsupported parameter: '{option}'", "param": option}}
            content = json.dumps(body).encode()
            self.send_response(status)
            headers = {"Content-Type": "application/json", "Content-Length": len(content), "Retry-After-Ms": 1}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
