"""`pwgraph audit`: which of the installed libraries get the hard cases wrong."""
