import pytest
import torch

from medcap.cli.command import guarded
from medcap.errors import MedcapError


def raising(error, cause=None):
    def body():
        raise error from cause

    return body


@pytest.mark.parametrize(
    ("error", "quoted"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."), "2.00 GiB"),
        (RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be reported later"), "CUDA error"),
        (
            RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
            "CUBLAS",
        ),
        (RuntimeError("DataLoader worker (pid 7) is killed by signal: Killed. "), "pid 7"),
        (MemoryError("Unable to allocate 8.00 TiB for an array"), "8.00 TiB"),
    ],
)
def test_each_librarys_shortage_gets_a_remedy(capsys, error, quoted):
    assert guarded(raising(error)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: Out of memory (") and quoted in line and "device=cpu" in line


def test_a_shortage_is_named_before_the_file_that_was_blamed_for_it(capsys):
    assert guarded(raising(MedcapError("best.ckpt is damaged."), MemoryError())) == 2
    said = capsys.readouterr().err
    assert said.startswith("error: Out of memory. ") and "best.ckpt is damaged." in said


@pytest.mark.parametrize("error", [RuntimeError("shapes cannot be multiplied"), KeyError("out of memory")])
def test_other_errors_keep_their_traceback(error):
    with pytest.raises(type(error)):
        guarded(raising(error))
