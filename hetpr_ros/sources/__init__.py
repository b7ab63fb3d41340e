"""Readers of recordings, messages, clouds and poses."""
