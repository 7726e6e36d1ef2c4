"""Result types and their presentation. Nothing here decides a verdict."""
