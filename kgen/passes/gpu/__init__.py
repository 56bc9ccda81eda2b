"""The passes that only a GPU has."""
