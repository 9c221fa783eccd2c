"""What users hold: models, solutions and results, with all that can be done to them."""
