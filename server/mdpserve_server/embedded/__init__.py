"""Redis and a worker, run by the server itself when it is given no Redis."""
