"""Detect what was added to images: rulers, text, markers, borders and static overlays."""
