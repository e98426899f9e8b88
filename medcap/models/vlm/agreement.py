"""Checks that a model gives the same through medcap's encoder and decoder as when transformers runs it whole."""

import torch
from PIL import Image

from medcap.errors import MedcapError
from medcap.models.encoders.base import inferring
from medcap.models.hub import failing_as
from medcap.models.vlm.decoder import VlmDecoder
from medcap.models.vlm.encoder import VlmEncoder

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1, torch.float16: 0.1}
"""As shares of the range of the logits."""
_REMEDY = "medcap cannot run this architecture. Choose another decoder.name."


def check_agreement(encoder: VlmEncoder, decoder: VlmDecoder) -> None:
    """Compare the first token's logits for one made-up picture. The decoder's adapter must be untrained."""
    picture = encoder.fitted(Image.radial_gradient("L").crop((0, 0, 256, 192)).convert("RGB"))
    network, name = encoder.network, encoder.base.name
    with failing_as(f"Cannot run {name}", _REMEDY), inferring(encoder), inferring(decoder):
        inputs = encoder.chat.process(picture, decoder.prompt).to(network.device, dtype=network.dtype)
        wanted = network(**inputs).logits[0, -1].float()
        start = torch.tensor([decoder.codec.start], device=network.device)
        found = decoder.step(decoder.start(encoder.features_of(picture)), start).logits[0].float()
    gaps = (found - wanted).abs()
    gaps[decoder.codec.stops] = 0
    if not gaps.max() <= TOLERANCES[network.dtype] * (wanted.max() - wanted.min()):
        raise MedcapError(f"{name} answers differently from stored image features. {_REMEDY}")
