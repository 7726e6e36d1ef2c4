"""The forward map as a graph of primitives, with its derivatives."""
