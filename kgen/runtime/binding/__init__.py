"""Checks a call's arguments against the signature, picks an instance, and words the call's errors."""
