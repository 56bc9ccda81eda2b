"""What is tested: an op, its contract, a call, and the options of a run."""
