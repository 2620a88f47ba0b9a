"""Extract per-image features, through a content-addressed cache."""
