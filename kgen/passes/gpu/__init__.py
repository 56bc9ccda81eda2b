"""The GPU's rules. `mapping` puts together those for a kernel's loops."""
