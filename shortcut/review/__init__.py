"""Apply the decisions that a reviewer exported from the gallery."""
