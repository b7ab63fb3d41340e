"""The map file: its container, its contents and its builders."""
