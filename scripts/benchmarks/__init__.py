"""Benchmarks behind docs/figures.md. Run each as a module from the repository root."""
