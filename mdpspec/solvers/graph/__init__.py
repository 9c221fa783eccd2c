"""Graph analysis: what can reach what, and where an episode can go on for ever."""
