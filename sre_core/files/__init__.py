"""Writing files safely, and reading what any release wrote."""
