"""Reinforcement learning, from a model that is only sampled or from a log. No I/O."""
