"""Have the server run this command line, with this process's streams, folder and environment, and end as that does."""

import json
import os
import signal
import socket
import sys
from pathlib import Path


def main():
    command, *arguments = sys.argv
    adds_folder = arguments[0] != "-P"
    program = arguments if adds_folder else arguments[1:]
    # The server's libraries have one thread for good.
    if program[0] not in ("-m", "-c") or os.environ.get("OMP_NUM_THREADS", "1") != "1":
        os.execv(sys.executable, [sys.executable, *arguments])

    request = {
        "command": command,
        "program": program,
        "adds_folder": adds_folder,
        "folder": str(Path.cwd()),
        "environment": dict(os.environ),
    }
    address = Path(command).with_name("offline" if os.environ.get("HF_HUB_OFFLINE") == "1" else "online")
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(address))
        socket.send_fds(server, [b" "], [0, 1, 2])
        server.sendall(f"{json.dumps(request)}\n".encode())
        status = int(server.makefile().readline())
    if status < 0:
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    main()
