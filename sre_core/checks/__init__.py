"""Whether to trust a posterior, judged from the runs already made."""
