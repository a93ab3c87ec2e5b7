"""The backends behind one protocol, the choice among them, and the probe."""
