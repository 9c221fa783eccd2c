"""Experiments: agents act in a simulator, and are scored against the exact optimum.

`configs` reads the request, `context` prepares a model for it, and `jobs` divides the runs among
`executors`. A `runner` takes one agent through the `loop`; `statistics` sums runs into `results`.
"""
