"""What the Python peers share."""

import json
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

SIGN_IN = "https://example.invalid/sign-in"


def report(check: str, seen: object) -> None:
    """Tells the runner what a client saw."""
    print("seen", json.dumps([check, seen]), flush=True)


async def serve_http(app: ASGIApp) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
    await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([listener])
