"""Results as tables, JSON, pages and plots."""
