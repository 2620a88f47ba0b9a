"""Find copies and repeated subjects from pixels: propose pairs, align, verify and group them."""
