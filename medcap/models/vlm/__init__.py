"""A Hugging Face image-text-to-text model, as an encoder, a codec and a decoder that share its weights."""

from medcap.models.vlm.codec import ChatCodec
from medcap.models.vlm.decoder import VlmDecoder
from medcap.models.vlm.encoder import VlmEncoder

__all__ = ["ChatCodec", "VlmDecoder", "VlmEncoder"]
