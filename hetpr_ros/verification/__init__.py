"""Deciding whether a candidate is right: registration, then overlap, constraint and margin."""
