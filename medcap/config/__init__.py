"""Composing and checking a config. Nothing here imports torch."""
