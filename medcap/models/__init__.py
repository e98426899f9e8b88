"""Networks, in plain PyTorch.

Shapes: B images, K rows (beams or samples) per image, N regions, C feature width, T steps,
V vocabulary, E embedding width, D hidden width, A attention width.
"""

from medcap.models.decoders.attention import AttentionDecoder
from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step
from medcap.models.decoders.lstm import LstmDecoder
from medcap.models.decoders.pretrained import PretrainedDecoder
from medcap.models.decoders.transformer import TransformerDecoder
from medcap.models.encoders.base import Encoder, fixed_initialisation
from medcap.models.encoders.hf import HfEncoder
from medcap.models.encoders.open_clip import OpenClipEncoder
from medcap.models.encoders.timm import TimmEncoder
from medcap.models.encoders.tiny import TinyEncoder
from medcap.models.features import EncoderSpec, Features
from medcap.models.standardiser import Standardiser
from medcap.models.tagger import TaggerHead

__all__ = [
    "AttentionDecoder",
    "Decoded",
    "Decoder",
    "DecoderState",
    "Encoder",
    "EncoderSpec",
    "Features",
    "HfEncoder",
    "LstmDecoder",
    "OpenClipEncoder",
    "PretrainedDecoder",
    "Standardiser",
    "Step",
    "TaggerHead",
    "TimmEncoder",
    "TinyEncoder",
    "TransformerDecoder",
    "fixed_initialisation",
]
