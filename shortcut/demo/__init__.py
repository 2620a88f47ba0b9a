"""Synthetic dermoscopy data for the demo, tests and benchmarks."""
