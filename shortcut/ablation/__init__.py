"""Render ablation views of the audited images, and fit linear probes to them."""
