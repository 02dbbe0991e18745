"""Making datasets: from folders of images, and into one archive."""
