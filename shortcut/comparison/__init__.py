"""Compare two audits: their findings, and their models on the same test images."""
