"""Import the libraries, and fork a process for each client's command. The arguments are two listening sockets."""

import atexit
import gc
import hashlib
import importlib
import json
import multiprocessing
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

LIBRARIES = (
    "chardet",
    "jinja2",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "matplotlib.figure",
    "pandas",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "pydantic.main",
    "scipy.stats",
    "snakemake.cli",
    "snakemake.scheduling.job_scheduler",
    "torch._dynamo",
    "torch.distributed.tensor",
    "typer",
)
#: These note the hub's address as they are imported. So a process that may ask a test's hub imports them by itself.
HUB_LIBRARIES = (
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
)


def main():
    online, offline = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    import_for_good(LIBRARIES)
    if os.fork():
        offline.close()
        serve(online)
    else:
        online.close()
        import_for_good(HUB_LIBRARIES)
        serve(offline)
    os._exit(0)


def import_for_good(names):
    """Import modules, and keep the garbage collector from ever walking through them."""
    gc.disable()
    for name in names:
        importlib.import_module(name)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def serve(listener):
    """Attend to each client in a process of its own, until standard input ends."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that nobody need wait for those processes
    while wait([listener, sys.stdin]) == [listener]:
        client, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            attend(client)
            os._exit(0)
        client.close()


def attend(client):
    """Run the client's command, and send its exit status. If the client is killed, so is all that the command began."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    request = json.loads(client.makefile().readline())
    process = multiprocessing.get_context("fork").Process(target=run, args=[streams], kwargs=request)
    process.start()
    for stream in streams:
        os.close(stream)

    if client in wait([process.sentinel, client]):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    else:
        process.join()
        client.sendall(f"{process.exitcode}\n".encode())


def run(streams, command, program, adds_folder, folder, environment):
    """Become what `python -m` or `python -c` would have been in the client's place."""
    os.setpgid(0, 0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "huggingface_hub.constants" in sys.modules:
        importlib.reload(sys.modules["huggingface_hub.constants"])  # which has the folders of the caches

    sys.executable = command  # so that Snakemake's workers start warm too
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    if adds_folder:
        sys.path.insert(0, folder)
    option, target, *arguments = program
    sys.argv = [option, *arguments]
    if environment.get("SHARE_PARSED_CODE") and target in ("snakemake", "pronounlab"):
        share_parsed_code(Path(command).parent)
    try:
        if option == "-m":
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            exec(target, {"__name__": "__main__"})
    finally:
        atexit._run_exitfuncs()


def share_parsed_code(folder):
    """Parse each module's text once for all processes. Doing so for the fingerprints takes a third of a dry run."""
    from pronounlab.study import fingerprint, prose

    parse = fingerprint._parse
    parser_code = Path(fingerprint.__file__).read_bytes() + Path(prose.__file__).read_bytes()

    def parse_once(source):
        kept = folder / hashlib.sha256(parser_code + source.encode()).hexdigest()
        if not kept.exists():
            scratch = kept.with_suffix(f".{os.getpid()}")
            scratch.write_text(json.dumps(parse(source)))
            scratch.replace(kept)
        return fingerprint.ParsedModule(*json.loads(kept.read_text()))

    fingerprint._parse = parse_once


if __name__ == "__main__":
    main()
