"""Edit images: ablation views and inpainting."""
