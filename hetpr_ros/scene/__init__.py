"""What a cloud shows: which way is up, the ground, and what can be seen from where."""
