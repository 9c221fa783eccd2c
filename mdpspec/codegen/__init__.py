"""From the IR to a step function, in Python and in LLVM."""
