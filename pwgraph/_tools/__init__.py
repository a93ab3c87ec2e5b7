"""The applications behind `pwgraph bench` and `pwgraph audit`."""
