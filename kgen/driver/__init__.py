"""From spec files to a generated package."""
