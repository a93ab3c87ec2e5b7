"""PyTorch: memory, autograd and torch.compile. Importing this package, or `dynamo`, loads no torch."""
