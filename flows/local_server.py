"""The helper process that serves Prefect's API and UI: python -m sre_flows.local_server SOCKET_FD."""

import gc
import os
import signal
import socket
import sys
from typing import Any
from urllib.parse import urlsplit

from sre_tasks.lifeline import when_orphaned

ENTRANCE = "/open"
_ENTRANCE_PAGE = """<!doctype html><title>Prefect</title><script>
localStorage.setItem("prefect-password", btoa(decodeURIComponent(location.hash.slice(1))));
location.replace("/");
</script>"""
"""It signs the UI in with what follows # in its address, a part that a browser sends to nobody."""


def guarded(prefect: Any) -> Any:
    """The application, with its entrance, and closed to every page but its own."""
    from starlette.responses import HTMLResponse, PlainTextResponse
    from starlette.websockets import WebSocketClose

    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers, answer = dict(scope.get("headers", ())), prefect
        if b"origin" in headers and urlsplit(headers[b"origin"]).netloc != headers.get(b"host"):
            answer = (
                PlainTextResponse("No other site may use this server.", 403)
                if scope["type"] == "http"
                else WebSocketClose()
            )
        elif scope["type"] == "http" and scope["path"] == ENTRANCE:
            answer = HTMLResponse(_ENTRANCE_PAGE)
        await answer(scope, receive, send)

    return app


def main(socket_fd: int) -> None:
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    # Start-up builds millions of objects that all stay alive, so collecting meanwhile is wasted time.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(guarded(create_app(final=True)), log_level="warning", timeout_graceful_shutdown=1)
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=socket_fd)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
