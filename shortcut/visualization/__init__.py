"""Render charts and galleries as data that a report can display."""
