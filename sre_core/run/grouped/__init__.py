"""The stages of a study whose groups differ: in their parameters, their inputs or their cells."""
