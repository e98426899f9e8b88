"""Measurements that are too slow or too noisy for the tests. docs/performance.md gives their method and results."""
