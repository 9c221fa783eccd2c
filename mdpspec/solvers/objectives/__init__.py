"""A solver for each objective, which joins a search to its proof."""
