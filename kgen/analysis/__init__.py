"""Questions about the IR, each answered once, for both targets."""
