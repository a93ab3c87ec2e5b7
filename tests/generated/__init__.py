"""All that is generated from the op table. `scripts/generate` refreshes it."""
