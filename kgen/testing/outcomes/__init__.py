"""Runs a call on each target and in the interpreter, and compares the outcomes."""
