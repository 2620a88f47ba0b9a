"""Training of the artifact detector, and the synthetic data that it trains on."""
