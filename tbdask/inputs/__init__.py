"""Find and read scans, masks and label tables."""
