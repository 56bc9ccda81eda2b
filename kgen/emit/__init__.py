"""Prints lowered ops through templates/. It decides nothing."""
