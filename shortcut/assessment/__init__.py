"""What a model makes of the findings: its score, what it relies on, and the cost."""
