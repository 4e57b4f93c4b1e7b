"""A claimed job, from its task to its stored result."""
