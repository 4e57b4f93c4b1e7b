"""Learning from logged episodes."""
