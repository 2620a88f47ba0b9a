"""Decode files: bytes to pixels and headers, and files to tables."""
