"""The data of a model: its objective, states, domains, grid, distributions and tables."""
