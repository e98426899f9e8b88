"""What one server takes on."""

from dataclasses import dataclass

from medcap.errors import check_range

MB = 10**6
MAX_FILES = 100
"""In one request."""
MAX_RESULTS = 500
"""Images, series or studies in one request."""
MAX_ZIP_ENTRIES = 10_000
MAX_SILENT_SECONDS = 30
"""After this, an upload that has stalled loses its place in the queue."""
RETRY_SECONDS = 2


@dataclass(frozen=True)
class Limits:
    max_upload_mb: int = 256
    max_unpacked_mb: int = 1024
    max_queue: int = 8
    """Requests that are uploading, waiting or being answered."""

    def __post_init__(self) -> None:
        check_range("max_upload_mb", self.max_upload_mb, 1, 100_000)
        check_range("max_unpacked_mb", self.max_unpacked_mb, 1, 100_000)
        check_range("max_queue", self.max_queue, 1, 1000)
