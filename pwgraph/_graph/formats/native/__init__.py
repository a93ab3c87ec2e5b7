"""pwgraph's own format."""
