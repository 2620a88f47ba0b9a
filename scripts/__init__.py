"""Recipes, benchmarks and detector training. See README.md."""
