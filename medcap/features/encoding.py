"""A frozen encoder's pass over many images.

On a CPU, each core takes its own small batch. Its arrays stay in the processor's cache and are reused by the
allocator, and no core waits for another after each operation.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial

import torch

from medcap.features.pixels import Flag, Picture, load_whole, pixel_batches
from medcap.models import Encoder, Features
from medcap.models.cpu_kernels import MOST_WORKERS, core_workers, fast_encoder_products, inferring
from medcap.models.encoders.base import PictureEncoder

ENCODER_BATCH = 16
"""The most images in the encoder at once."""
CPU_BATCH_PIXELS = 4 * 224 * 224


def encode_images(
    encoder: Encoder,
    images: Sequence[Picture],
    kinds: Sequence[str],
    take: Callable[[Features], object],
    flag: Flag | None = None,
) -> None:
    """Run an encoder over images in batches, in evaluation mode and with no gradient.

    Args:
        encoder: On the device where it should run.
        images: Files or PIL images.
        kinds: The kinds of feature to compute: the encoder's own, and `peak`, which is each channel's highest
            value in the grid.
        take: Called with each batch's features, in order and in the caller's thread.
        flag: Told of each image that is blank or needed a fallback.
    """
    passes = partial(_passes, encoder, images, kinds, flag)
    with inferring(encoder):
        if not (encoder.mean.is_cpu and encoder.is_thread_safe):
            for encode in passes(ENCODER_BATCH):
                take(encode())
            return
        # The number of cores can change a sum's last bit, which quantization would magnify.
        with core_workers(MOST_WORKERS if encoder.quantized_to else len(images)) as (pool, count):
            fitting = 1 if encoder.quantized_to else CPU_BATCH_PIXELS // encoder.image_size**2
            running: deque[Future[Features]] = deque()
            for encode in passes(max(1, min(fitting, min(ENCODER_BATCH, len(images)) // count))):
                running.append(pool.submit(_in_worker, encode))
                if len(running) > 2 * count:
                    take(running.popleft().result())
            for future in running:
                take(future.result())


def _passes(
    encoder: Encoder, images: Sequence[Picture], kinds: Sequence[str], flag: Flag | None, size: int
) -> Iterator[Callable[[], Features]]:
    """The encoder's call for each batch of `size`. Whole pictures go one at a time, as their shapes differ."""
    asked = list(dict.fromkeys("grid" if kind == "peak" else kind for kind in kinds))

    def wanted(found: Features) -> Features:
        tensors = {kind: found["grid"].amax(1) if kind == "peak" else found[kind] for kind in kinds}
        return Features(found.size, tensors)

    if isinstance(encoder, PictureEncoder):
        for image in images:
            yield partial(lambda picture: wanted(encoder.read([load_whole(picture, flag)], asked)), image)
    else:
        for pixels in pixel_batches(images, encoder.framing, size, flag):
            yield partial(lambda batch: wanted(encoder(batch, asked)), pixels)


def _in_worker(encode: Callable[[], Features]) -> Features:
    with torch.no_grad(), fast_encoder_products():  # These hold for one thread.
        return encode()
