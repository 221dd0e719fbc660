"""Forecasts from a target's own past: each key's history and model, and the clock that keeps the horizon."""
