"""The JSON of cuDNN's frontend: form "1.0", which releases up to 1.26 use, and form "2.0"."""
