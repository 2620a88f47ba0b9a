"""Resolve which images belong to one patient or subject."""
