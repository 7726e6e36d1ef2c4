"""Untrusted search for candidates. A bug here cannot cause a false proof."""
