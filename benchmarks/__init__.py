"""Speed and accuracy, measured. docs/figures.md has the results and how to run each part."""
