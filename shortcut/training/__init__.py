"""Fine-tune a timm model on a verified split."""
