"""Predictors, the features that they read, and checkpoints to and from them."""

from medcap.inference.examples import Examples, Need
from medcap.inference.predictors.base import Predictor
from medcap.inference.predictors.concept_guided import ConceptGuidedPredictor
from medcap.inference.predictors.ensemble import EnsemblePredictor
from medcap.inference.predictors.kernel import KernelPredictor
from medcap.inference.predictors.knn import KnnPredictor
from medcap.inference.predictors.prior import PriorPredictor
from medcap.inference.predictors.sequence import SequencePredictor
from medcap.inference.predictors.tagger import TaggerPredictor
from medcap.inference.predictors.word_guided import WordGuidedPredictor

__all__ = [
    "ConceptGuidedPredictor",
    "EnsemblePredictor",
    "Examples",
    "KernelPredictor",
    "KnnPredictor",
    "Need",
    "Predictor",
    "PriorPredictor",
    "SequencePredictor",
    "TaggerPredictor",
    "WordGuidedPredictor",
]
