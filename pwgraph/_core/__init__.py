"""What every layer needs: dtypes, shapes, views, numbers, errors and a few containers."""
