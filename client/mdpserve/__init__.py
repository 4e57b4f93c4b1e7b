"""Solve and learn finite Markov decision processes."""
