"""The algorithms, the Redis store and the Celery worker that joins them."""
