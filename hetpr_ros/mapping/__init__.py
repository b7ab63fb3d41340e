"""Making maps from drives and clouds, and joining them."""
