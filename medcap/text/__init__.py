"""Text normalisation, and codecs from concepts or captions to ids and back."""

from medcap.text.codecs import Codec, ConceptCodec, WordCodec
from medcap.text.subwords import SubwordCodec

__all__ = ["Codec", "ConceptCodec", "SubwordCodec", "WordCodec"]
