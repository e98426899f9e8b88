"""Searches, each written once for every decoder. They know a decoder only by `start`, `step` and `reorder`."""

from medcap.search.base import Hypothesis, Search
from medcap.search.beam import BeamSearch
from medcap.search.greedy import GreedySearch

__all__ = ["BeamSearch", "GreedySearch", "Hypothesis", "Search"]
