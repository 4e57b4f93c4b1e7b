"""One file for each way to solve a problem. Each yields ever better estimates."""
