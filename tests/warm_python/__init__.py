"""A stand-in for the `python` command, whose processes start with the large libraries already imported.

The tests start Snakemake and its workers some hundreds of times, and importing takes longer than their tiny jobs. So
`server` imports the libraries once, and forks for each command that `client` hands it. It never imports pronounlab,
so each process reads the copy of the package that its own PYTHONPATH names. Processes that have the variable
SHARE_PARSED_CODE also share the parsing of that package for its fingerprints.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from pronounlab.settings import THREAD_VARIABLES

HERE = Path(__file__).parent


@cache
def warm_python():
    """Return the command's path. Its server ends with this process."""
    if sys.platform != "linux":  # Elsewhere these libraries do not survive a fork.
        return sys.executable

    folder = Path(tempfile.mkdtemp(prefix="warm-python-"))
    command = folder / "python"
    command.write_text(f"#!{sys.executable} -IS\n{(HERE / 'client.py').read_text()}")
    command.chmod(0o755)

    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1") | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}
    with (
        socket.create_server(str(folder / "online"), family=socket.AF_UNIX) as online,
        socket.create_server(str(folder / "offline"), family=socket.AF_UNIX) as offline,
    ):
        listeners = [online.fileno(), offline.fileno()]
        server = subprocess.Popen(
            [sys.executable, "-P", "-u", HERE / "server.py", *map(str, listeners)],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=listeners,
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)  # which closes its input
    return str(command)
