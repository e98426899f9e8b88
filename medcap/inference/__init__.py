"""Predictors, the features that they read, and checkpoints to and from them."""

from medcap.inference.examples import Examples, Need
from medcap.inference.predictors.base import Predictor
from medcap.inference.predictors.ensemble import EnsemblePredictor
from medcap.inference.predictors.prior import PriorPredictor
from medcap.inference.predictors.sequence import SequencePredictor

__all__ = ["EnsemblePredictor", "Examples", "Need", "Predictor", "PriorPredictor", "SequencePredictor"]
