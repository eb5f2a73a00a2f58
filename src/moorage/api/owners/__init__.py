"""One description of each kind of `Owner`: its parts, and the labels that tell them."""
