"""Streams that can go back cheaply. Python's gzip and zipfile start again from the first byte to do that."""

import io
import zlib
from collections import OrderedDict
from typing import Any, BinaryIO, NamedTuple

GZIP, DEFLATE = 16 + zlib.MAX_WBITS, -zlib.MAX_WBITS
GZIP_MARK = b"\x1f\x8b"
_CHUNK_BYTES = 2**20
_READ_BYTES = 2**14
_RECENT_MARKS = 256
_LANDMARK_CHUNKS = 64


class Section(io.RawIOBase):
    """The `size` bytes of `source` from `start`. Closing it closes `source`."""

    def __init__(self, source: BinaryIO, start: int, size: int) -> None:
        self._source, self._start, self._size, self._position = source, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target, filled = memoryview(buffer).cast("B")[: max(0, self._size - self._position)], 0
        while filled < len(target) and (part := self._piece(len(target) - filled)):
            target[filled : filled + len(part)] = part
            filled += len(part)
            self._position += len(part)
        return filled

    def close(self) -> None:
        self._source.close()
        super().close()

    def _piece(self, most: int) -> bytes | memoryview:
        self._source.seek(self._start + self._position)
        return self._source.read(most)


class _Mark(NamedTuple):
    """Where a chunk starts in the compressed stream, and the decompressor's state there."""

    offset: int
    state: Any


class Inflated(Section):
    """The content of a `GZIP` or `DEFLATE` stream, of which the last chunks read are in memory.

    It keeps the decompressor's state, about 50 kB, at recent chunks and at widely spaced landmarks. Reading the
    whole stream backwards then inflates it three times at most.
    """

    def __init__(self, source: BinaryIO, form: int, start: int = 0, size: int = 2**62) -> None:
        super().__init__(source, start, size)
        self._form = form
        self._landmarks = {0: _Mark(start, zlib.decompressobj(form))}
        self._marks: OrderedDict[int, _Mark] = OrderedDict()
        self._chunks: OrderedDict[int, bytearray] = OrderedDict()

    def _piece(self, most: int) -> memoryview:
        number, skip = divmod(self._position, _CHUNK_BYTES)
        known = min(number, len(self._landmarks) * _LANDMARK_CHUNKS)
        while number not in self._chunks:
            while known not in self._marks and known not in self._landmarks:
                known -= 1
            if len(self._inflate(known)) < _CHUNK_BYTES and known < number:
                return memoryview(b"")
            known += 1
        self._chunks.move_to_end(number)
        return memoryview(self._chunks[number])[skip : skip + most]

    def _inflate(self, number: int) -> bytearray:
        """Inflate a chunk whose start is marked, and mark the start of the next."""
        offset, state = self._landmarks.get(number) or self._marks[number]
        state, chunk = state.copy(), bytearray()
        if len(self._chunks) > 1:
            self._chunks.popitem(last=False)
        while len(chunk) < _CHUNK_BYTES:
            self._source.seek(offset)
            packed = self._source.read(_READ_BYTES)
            if state.eof:  # A gzip file may hold several members.
                if self._form != GZIP or not packed.startswith(GZIP_MARK):
                    break
                state = zlib.decompressobj(GZIP)
            chunk += (part := state.decompress(packed, min(_CHUNK_BYTES - len(chunk), 2**17)))
            offset += len(packed) - len(state.unused_data if state.eof else state.unconsumed_tail)
            if not (packed or part):
                break
        (self._marks if (number + 1) % _LANDMARK_CHUNKS else self._landmarks)[number + 1] = _Mark(
            offset, state
        )
        self._chunks[number] = chunk
        if number + 1 in self._marks:
            self._marks.move_to_end(number + 1)
        if len(self._marks) > _RECENT_MARKS:
            self._marks.popitem(last=False)
        return chunk
