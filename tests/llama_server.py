"""Start llama-server on loopback, for tests and benchmarks."""

import contextlib
import http.client
import socket
import subprocess
import tempfile
import time


@contextlib.contextmanager
def llama_server(program, model, *, slots, context):
    """Yields its base URL. `context` is for each slot."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"--host 127.0.0.1 --port {port} -np {slots} -c {slots * context} -fa on -dev none".split()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([program, "-m", model, *settings], stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read().decode()[-2000:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _healthy(port):
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as link,
    ):
        link.request("GET", "/health")
        return link.getresponse().status == 200
    return False
