"""Reading and saving models and logs."""
