"""Build findings from test results."""
