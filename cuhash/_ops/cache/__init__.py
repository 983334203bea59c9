"""A KeyCache's memory and launches: kernels/cache/."""
