"""Turn headers, times, table columns and pixel statistics into testable cues."""
