"""Problem files, data files and certificates."""
