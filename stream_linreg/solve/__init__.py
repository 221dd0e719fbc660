"""Exact fits: least squares, ridge, the elastic net, cross-validation and local regression."""
