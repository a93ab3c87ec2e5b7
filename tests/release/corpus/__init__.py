"""Small programs with their recorded results, which hold every later version to the release's behaviour by bits.

The programs use only the public interface. docs/verification.md describes `python -m tests.release.corpus`.
"""
