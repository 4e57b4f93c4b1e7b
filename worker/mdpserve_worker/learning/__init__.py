"""Reinforcement learning from a sampled model or a log: arrays in, arrays out."""
