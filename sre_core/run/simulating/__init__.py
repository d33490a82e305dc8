"""Making the planned runs, and storing them."""
