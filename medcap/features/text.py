"""Captions' features from an encoder's text tower, cached beside that encoder's image features."""

import hashlib
from collections.abc import Sequence

from torch import Tensor

from medcap.features.cache import Shards
from medcap.features.examples import Examples
from medcap.models.encoders.text_tower import TextTower


def text_features(tower: TextTower, texts: Sequence[str], examples: Examples) -> Tensor:
    """Embed texts, through the cache if the images use it.

    Args:
        tower: The text tower of the first encoder of `examples`.
        texts: The captions.
        examples: The images' features, beside which these are cached.

    Returns:
        [texts, width], in single precision on the CPU.
    """
    encoder = examples.needs[0].encoder

    def read() -> Tensor:
        if examples.cached is None:
            return tower.embed(texts, encoder.mean.device)
        pooled = examples.cached[0].shards["pooled"]
        shards = Shards(pooled.folder.with_name("text"), pooled.shape)
        digests = [hashlib.sha256(ascii((tower, text)).encode()).hexdigest() for text in texts]
        shards.refresh(set(digests))
        if missing := {
            key: text for key, text in zip(digests, texts, strict=True) if key not in shards.places
        }:
            shards.add(list(missing), tower.embed(list(missing.values()), encoder.mean.device).numpy())
            shards.refresh(missing)
        return shards.read(digests)

    return examples.world.on_rank_zero(read).float()
