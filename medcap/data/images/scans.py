"""Keeping a volume or a multi-frame file open while its slices are read, so that each costs only its own pixels."""

import os
import threading
import weakref
from collections import deque
from contextlib import ExitStack
from typing import BinaryIO

from medcap.contracts import ImageRef
from medcap.data.images.dicom import DicomFile
from medcap.data.images.elements import HEAD_BYTES, is_dicom
from medcap.data.images.nifti import Volume
from medcap.data.images.stamps import stamp
from medcap.data.images.storage import open_bytes

Scan = DicomFile | Volume


def read_scan(stream: BinaryIO) -> Scan:
    stream.seek(0)
    return DicomFile(stream) if is_dicom(stream.read(HEAD_BYTES)) else Volume(stream)


class _Shared:
    """One file, which the first thread that wants it opens. It is closed once nothing refers to it."""

    def __init__(self, image: ImageRef) -> None:
        self._image, self._lock = image, threading.Lock()
        self.file = image[:3]
        self._scan: Scan | None = None

    def scan(self) -> Scan:
        with self._lock, ExitStack() as stack:
            if self._scan is None:
                self._scan = read_scan(stack.enter_context(open_bytes(self._image, to_seek=True)))
                weakref.finalize(self._scan, stack.pop_all().close)
            return self._scan


class _OpenScans:
    """A file stays open while it is the last that some thread has read, or the last that was opened."""

    def __init__(self) -> None:
        self._lock, self._of_thread = threading.Lock(), threading.local()
        self._files: weakref.WeakValueDictionary[object, _Shared] = weakref.WeakValueDictionary()
        self._newest: deque[_Shared] = deque(maxlen=1)

    def get(self, image: ImageRef) -> Scan:
        # A forked worker would share its parent's position in the file.
        key = image[:3], stamp(image.path), os.getpid()
        with self._lock:
            if (shared := self._files.get(key)) is None:
                shared = self._files[key] = _Shared(image)
                self._newest.append(shared)
        self._of_thread.last = shared
        return shared.scan()

    def is_open(self, image: ImageRef) -> bool:
        """Whether this thread has just read another slice of the file."""
        last = getattr(self._of_thread, "last", None)
        return last is not None and last.file == image[:3]

    def clear(self) -> None:
        self._newest.clear()
        self._of_thread.last = None


_open = _OpenScans()
open_scan, is_open, forget_scans = _open.get, _open.is_open, _open.clear
