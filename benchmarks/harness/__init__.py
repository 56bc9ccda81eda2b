"""Measures a case: one worker process for each runtime, checked first and then timed in shuffled rounds."""
