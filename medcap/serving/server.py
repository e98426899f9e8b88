"""The listening socket, and uvicorn on it."""

import errno
import logging
import os
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from medcap.errors import MedcapError, check_range

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Their messages name UIDs, header values and the folders in a zip.
_MUTED_LOGGERS = ("medcap.data", "medcap.progress", "pydicom", "nibabel", "PIL", "python_multipart")
_SECONDS_TO_FINISH = 5


def listen(host: str, port: int) -> socket.socket:
    check_range("port", port, 0, 65_535)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MedcapError(
                f"Port {port} is in use. Stop the program that has it, or give another port=; 0 takes a free one."
            ) from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the name is unknown"
        raise MedcapError(f"Cannot listen on {host}, port {port}: {reason}. Check host= and port=.") from None
    # Otherwise each answer's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI) -> uvicorn.Server:
    """Build the uvicorn server for the app. It logs no request."""
    config = uvicorn.Config(
        app,
        headers=list(HEADERS.items()),
        server_header=False,
        access_log=False,
        log_level="warning",
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Answer until Ctrl+C."""
    for name in _MUTED_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with suppress(KeyboardInterrupt):
        make_server(app).run([listener])
