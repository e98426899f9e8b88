"""Losses, in single precision. Each returns sums over images, and the caller divides by the global batch."""

from medcap.losses.multilabel import MultiLabelLoss
from medcap.losses.self_critical import SelfCriticalLoss
from medcap.losses.sequence import AttentionRegulariser, SequenceLoss

__all__ = ["AttentionRegulariser", "MultiLabelLoss", "SelfCriticalLoss", "SequenceLoss"]
