"""The audit of iterates that another program computed."""
