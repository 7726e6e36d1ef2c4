"""Rules that derive M and c on the theorem's ball."""
