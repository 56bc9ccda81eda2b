"""The figures of a run, their means, and how they are shown."""
