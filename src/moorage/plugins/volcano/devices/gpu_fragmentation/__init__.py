"""The fragmentation score in a tier: for whole cards, and for those that deviceshare gives out."""
