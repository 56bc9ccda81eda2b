"""What is tested: an op, what it demands of its arguments, a call, and the options of a run."""
