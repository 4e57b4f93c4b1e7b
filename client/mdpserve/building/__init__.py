"""Models and logs from the forms that people already have them in."""
