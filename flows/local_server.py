"""The helper process that serves Prefect's API and UI: python -m sre_flows.local_server SOCKET_FD."""

import gc
import os
import signal
import socket
import sys

from sre_tasks.lifeline import when_orphaned


def main(socket_fd: int) -> None:
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    # Start-up builds millions of objects that all stay alive, so collecting meanwhile is wasted time.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(final=True), log_level="warning", timeout_graceful_shutdown=1)
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=socket_fd)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
