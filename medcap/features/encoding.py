"""A frozen encoder's pass over many images.

On a CPU, each core takes its own small batch. Its arrays stay in the processor's cache and are reused by the
allocator, and no core waits for another after each operation.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor

from medcap.features.pixels import Flag, Picture, load_whole, pixel_batches
from medcap.models import Encoder, Features
from medcap.models.cpu_kernels import fast_encoder_products
from medcap.models.encoders.base import inferring
from medcap.models.pictures import PictureEncoder

ENCODER_BATCH = 16
"""The most images in the encoder at once."""
CPU_BATCH_PIXELS = 4 * 224 * 224
MOST_WORKERS = 8
"""More would queue for Python's lock, so on a larger machine each has several cores."""
_ALL_CORES = threading.Lock()


def encode_images(
    encoder: Encoder,
    images: Sequence[Picture],
    kinds: Sequence[str],
    take: Callable[[Features], object],
    flag: Flag | None = None,
) -> None:
    """Give `take` the features of each batch, in order."""
    if isinstance(encoder, PictureEncoder):
        return _read_pictures(encoder, images, kinds, take, flag)

    def batches(size: int) -> Iterator[Tensor]:
        return pixel_batches(images, encoder.resize, encoder.image_size, size, flag)

    def encode(pixels: Tensor) -> Features:
        with torch.no_grad(), fast_encoder_products():  # These hold for one thread.
            return cast(Features, encoder(pixels, kinds))

    with inferring(encoder):
        if not (encoder.mean.is_cpu and encoder.is_thread_safe):
            for pixels in batches(ENCODER_BATCH):
                take(encoder(pixels, kinds))
            return
        # The number of cores can change a sum's last bit, which quantization would magnify.
        with _workers(MOST_WORKERS if encoder.quantized_to else len(images)) as (pool, count):
            fitting = 1 if encoder.quantized_to else CPU_BATCH_PIXELS // encoder.image_size**2
            size = max(1, min(fitting, min(ENCODER_BATCH, len(images)) // count))
            _in_order((pool.submit(encode, pixels) for pixels in batches(size)), 2 * count, take)


def _read_pictures(
    encoder: PictureEncoder,
    images: Sequence[Picture],
    kinds: Sequence[str],
    take: Callable[[Features], object],
    flag: Flag | None,
) -> None:
    """One picture at a time, as their shapes differ."""

    def read(image: Picture) -> Features:
        with torch.no_grad(), fast_encoder_products():
            return encoder.read([load_whole(image, flag)], kinds)

    with inferring(encoder):
        if not (encoder.mean.is_cpu and encoder.is_thread_safe):
            for image in images:
                take(encoder.read([load_whole(image, flag)], kinds))
            return
        with _workers(MOST_WORKERS if encoder.quantized_to else len(images)) as (pool, count):
            _in_order((pool.submit(read, image) for image in images), 2 * count, take)


def _in_order(futures: Iterator[Future[Features]], ahead: int, take: Callable[[Features], object]) -> None:
    """Give `take` each result, with at most `ahead` more under way."""
    running: deque[Future[Features]] = deque()
    for future in futures:
        running.append(future)
        if len(running) > ahead:
            take(running.popleft().result())
    for future in running:
        take(future.result())


@contextmanager
def _workers(most: int) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Threads that share out PyTorch's cores, and their number."""
    with _ALL_CORES:
        cores = torch.get_num_threads()
        each = math.ceil(cores / max(1, min(most, MOST_WORKERS)))
        pool = ThreadPoolExecutor(cores // each, initializer=torch.set_num_threads, initargs=(each,))
        torch.set_num_threads(each)
        try:
            yield pool, cores // each
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)
