"""Where medcap keeps what it can make again: features, image digests, downloads and the demo set."""

import os
from pathlib import Path

import platformdirs


def cache_home(chosen: str | os.PathLike[str] | None = None) -> Path:
    """The `cache_dir` option, else `$MEDCAP_CACHE`, else the user's cache folder."""
    return Path(
        chosen or os.environ.get("MEDCAP_CACHE") or platformdirs.user_cache_dir("medcap")
    ).expanduser()
