"""Ways to see a solution. Each module brings its own library, so import only the one you need."""
