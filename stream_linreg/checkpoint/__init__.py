"""Checkpoints: their bytes (`format`), and the folder that keeps them (`folder`, `store`, `retention`)."""
