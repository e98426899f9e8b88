"""The built-in synthetic data set: drawn phantoms with findings at known places."""

from medcap.data.demo.cases import FINDINGS, MODALITIES, NON_VISUAL
from medcap.data.demo.source import Demo

__all__ = ["FINDINGS", "MODALITIES", "NON_VISUAL", "Demo"]
