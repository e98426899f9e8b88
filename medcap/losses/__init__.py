"""Losses, computed in single precision.

A loss sees one part of a batch, on one device. So it sums over its images and never averages them. The sums are
divided by the counts of the whole batch, and then the parts add up.
"""

from medcap.losses.multilabel import MultiLabelLoss
from medcap.losses.self_critical import SelfCriticalLoss
from medcap.losses.sequence import AttentionRegulariser, SequenceLoss

__all__ = ["AttentionRegulariser", "MultiLabelLoss", "SelfCriticalLoss", "SequenceLoss"]
