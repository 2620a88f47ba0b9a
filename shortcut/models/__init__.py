"""Run networks: the backbone, users' models and saliency."""
