"""A stand-in for the Hugging Face hub on the loopback address."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "c0ffee" * 6 + "1234"


@contextmanager
def serve(repositories, newest=None, commit=COMMIT, history=None):
    """`repositories` maps an id to {file name: bytes}, to "gated", or to "forbidden" for the token. Yields the address.

    They stand at `commit`, and `history` has those of earlier commits. A mirror may name a `newest` commit of which it
    has no listing. Used as a proxy, the server asks for a password.
    """
    newest = newest or commit
    history = history or {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlparse(self.path).path)
            match = re.fullmatch(r"/(?:api/)?(?:models/|datasets/)?([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", path)
            asked = next((earlier for earlier in history if earlier in path), commit)
            files = history.get(asked, repositories).get(match[1]) if match else None
            if files == "forbidden":
                return self.reply(403, b"", {})
            if files is None or files == "gated":
                return self.reply(401, b"", {"X-Error-Code": "GatedRepo" if files else "RepoNotFound"})
            if match[2] == "resolve":
                if match[3] not in files:
                    return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
                content = files[match[3]]
                return self.reply(200, content, {"X-Repo-Commit": asked, "ETag": hashlib.sha1(content).hexdigest()})
            if match[2] == "tree" and asked not in path and newest != commit:
                return self.reply(404, b"", {})
            if match[2] == "tree":
                listing = [
                    {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                    for name, content in files.items()
                ]
            else:
                sha = asked if asked in history else newest
                listing = {"id": match[1], "sha": sha, "siblings": [{"rfilename": name} for name in files]}
            return self.reply(200, json.dumps(listing).encode(), {})

        do_HEAD = do_GET

        def do_CONNECT(self):
            self.reply(407, b"", {})

        def reply(self, status, content, headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
