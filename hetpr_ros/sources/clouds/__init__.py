"""Files and folders of points."""
