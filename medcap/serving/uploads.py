"""Reading a request's files, within the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import BinaryIO, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from medcap.formats.ids import base_name
from medcap.serving.limits import MAX_FILES, MAX_SILENT_SECONDS, MB

_HOW = "Send images as multipart/form-data, as in curl -F files=@scan.png. Options go in the URL's query."
_LONGEST_NAME = 255


class Upload(NamedTuple):
    name: str
    """As the client gave it, without folders. It is only ever text, and never a path on the server."""
    content: BinaryIO


@asynccontextmanager
async def received(request: Request, most_mb: int) -> AsyncIterator[list[Upload]]:
    """The uploads, in memory or in nameless temporary files, which are gone when the block ends."""
    too_large = HTTPException(
        413,
        f"The upload is over the limit of {most_mb:,} MB. Send less, or raise the server's max_upload_mb.",
    )
    if int(request.headers.get("content-length", 0)) > most_mb * MB:
        raise too_large
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(400, f"The request holds no file. {_HOW}")
    size = 0

    async def counted() -> Message:  # A chunked body declares no length.
        nonlocal size
        try:
            async with asyncio.timeout(MAX_SILENT_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(
                408, f"The upload stalled for {MAX_SILENT_SECONDS} s. Send it again."
            ) from None
        if (size := size + len(message.get("body", b""))) > most_mb * MB:
            raise too_large
        return message

    async with Request(request.scope, counted).form(max_files=MAX_FILES) as form:
        parts = [part for _, part in form.multi_items()]
        uploads = [Upload(_name(part.filename), part.file) for part in parts if not isinstance(part, str)]
        if not parts or len(uploads) < len(parts):
            raise HTTPException(400, f"The form must hold files, and nothing else. {_HOW}")
        yield uploads


def _name(given: str | None) -> str:
    """Browsers and curl send a quotation mark as %22."""
    return base_name((given or "").replace("%22", '"'))[-_LONGEST_NAME:] or "upload"
