"""The CPU's rules. `mapping` lists those for a kernel's loops, in order."""
