"""Dynamic programming on a known model: arrays in, arrays out."""
