"""Scoring answers against true poses, and writing the results."""
