"""Text normalisation, and codecs from concepts or captions to ids and back."""

from medcap.text.codecs import Codec, ConceptCodec, WordCodec

__all__ = ["Codec", "ConceptCodec", "WordCodec"]
