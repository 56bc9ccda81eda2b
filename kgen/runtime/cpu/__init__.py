"""Runs an op's C++ on the CPU."""
