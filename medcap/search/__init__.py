"""Searches, each written once for every decoder. They know a decoder only by `start`, `step` and `reorder`."""

from medcap.search.base import Hypothesis, Search
from medcap.search.beam import BeamSearch
from medcap.search.consensus import ConsensusSearch
from medcap.search.expected_f1 import ExpectedF1Search
from medcap.search.expected_rouge import ExpectedRougeSearch
from medcap.search.greedy import GreedySearch
from medcap.search.marginal import MarginalSearch
from medcap.search.sampling import SamplingSearch

__all__ = [
    "BeamSearch",
    "ConsensusSearch",
    "ExpectedF1Search",
    "ExpectedRougeSearch",
    "GreedySearch",
    "Hypothesis",
    "MarginalSearch",
    "SamplingSearch",
    "Search",
]
