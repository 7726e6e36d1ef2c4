"""Large ball vectors as integer limbs in NumPy arrays. docs/theory/limb-arithmetic.md derives the error bounds."""
