"""The rows of an embedding, and their gradients: kernels/embedding/."""
