"""Predictors, the features that they read, and checkpoints to and from them."""

from medcap.features.examples import Examples, Need
from medcap.inference.predictor import Predictor
from medcap.inference.predictors.claims import ClaimPredictor
from medcap.inference.predictors.concept_guided import ConceptGuidedPredictor
from medcap.inference.predictors.ensemble import EnsemblePredictor
from medcap.inference.predictors.kernel import KernelPredictor
from medcap.inference.predictors.knn import KnnPredictor
from medcap.inference.predictors.phrases import PhrasePredictor
from medcap.inference.predictors.prior import PriorPredictor
from medcap.inference.predictors.sequence import SequencePredictor
from medcap.inference.predictors.tagger import TaggerPredictor
from medcap.inference.predictors.vlm import VlmPredictor

__all__ = [
    "ClaimPredictor",
    "ConceptGuidedPredictor",
    "EnsemblePredictor",
    "Examples",
    "KernelPredictor",
    "KnnPredictor",
    "Need",
    "PhrasePredictor",
    "Predictor",
    "PriorPredictor",
    "SequencePredictor",
    "TaggerPredictor",
    "VlmPredictor",
]
