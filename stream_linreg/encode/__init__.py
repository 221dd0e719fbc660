"""Fields to model columns."""
