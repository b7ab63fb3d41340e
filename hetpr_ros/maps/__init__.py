"""The map file: its container and its contents."""
