"""The exhaustive checks: `python -m tests.exhaustive`. docs/verification.md describes them."""
