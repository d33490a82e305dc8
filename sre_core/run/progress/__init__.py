"""Telling the user how far the work has got."""
