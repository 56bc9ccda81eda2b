"""Takes a proved op to a plan for each target, one verified pass at a time. `pipeline` lists them in order."""
