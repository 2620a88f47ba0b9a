"""The audit's result as JSON, CSV, HTML and terminal text."""
