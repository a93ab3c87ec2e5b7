"""`python -m pwgraph`."""

from pwgraph._cli import main

main()
