"""The passes that only the CPU has."""
