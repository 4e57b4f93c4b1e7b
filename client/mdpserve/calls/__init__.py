"""How the SDK talks to a server: channels, retries, and tasks as requests."""
