"""From a posterior to a result: checks, answers, summary and report."""
