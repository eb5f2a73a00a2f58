"""GPU cards, shared by memory, given whole, or split into virtual GPUs."""
