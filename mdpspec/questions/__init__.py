"""What comes after "what is optimal?": limits, risk, the long run, soft choices and breakpoints.

Each answer is made from `solve` and `evaluate`, mostly of the same model with other rewards.
"""
