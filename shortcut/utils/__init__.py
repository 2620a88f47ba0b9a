"""Helpers that know nothing about audits: hashing, graphs, boxes, executors and atomic files."""
