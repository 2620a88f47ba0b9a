"""Create and verify splits in which no group crosses a boundary."""
