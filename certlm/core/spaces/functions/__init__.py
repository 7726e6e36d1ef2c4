"""Problems on L2 and H1 of an interval. docs/theory/function-spaces.md derives every bound of this package."""
