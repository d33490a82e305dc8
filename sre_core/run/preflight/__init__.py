"""What is refused, or warned of, before the budget is spent."""
