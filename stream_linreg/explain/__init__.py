"""--explain: each field's share of a prediction."""
