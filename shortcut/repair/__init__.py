"""Write a repaired copy of an audited dataset: `planning` decides, and `writing` applies it."""
