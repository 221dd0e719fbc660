"""The per-event kernels and their state."""
