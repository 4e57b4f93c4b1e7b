"""The checks that the SDK runs on every model and log, and the server runs again."""
