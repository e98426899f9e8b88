"""The peak memory of this process."""

from pathlib import Path


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.is_file():  # Linux's `ru_maxrss` would start from the parent's size.
        return 1024 * int(status.read_text(encoding="ascii").partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
