"""The public functions that join several stages, one per module."""
