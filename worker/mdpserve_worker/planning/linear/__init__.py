"""The linear equations of a fixed policy: values = rewards + discount × P values."""
