"""`pwgraph bench`: speed and correctness, beside the libraries that are installed."""
