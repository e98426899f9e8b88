"""Gradient training: the LightningModules, the DataModule, schedules and callbacks."""

from medcap.training.augmentation import Augmentation
from medcap.training.datamodule import DataModule
from medcap.training.evaluation import ConceptF1
from medcap.training.module import BaseModule
from medcap.training.optimisation import WarmupCosine
from medcap.training.schedules import FineTune, Frozen, Gradual, Schedule, TwoPhase
from medcap.training.sequence_modules import AttentionModule, NicModule, SequenceModule
from medcap.training.tagger_module import TaggerModule
from medcap.training.vlm_module import VlmModule

__all__ = [
    "AttentionModule",
    "Augmentation",
    "BaseModule",
    "ConceptF1",
    "DataModule",
    "FineTune",
    "Frozen",
    "Gradual",
    "NicModule",
    "Schedule",
    "SequenceModule",
    "TaggerModule",
    "TwoPhase",
    "VlmModule",
    "WarmupCosine",
]
