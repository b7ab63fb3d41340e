"""Files, YAML, progress, parallel work, kernel compilation and start-up."""
