"""The specification's loop and the proof of each step."""
