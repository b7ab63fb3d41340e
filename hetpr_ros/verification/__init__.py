"""Deciding whether a pose is right: its rays are weighed against those of its rivals."""
