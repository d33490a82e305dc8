"""Which runs to make next, and which to fit on."""
