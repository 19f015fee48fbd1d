"""What is wrong in a chest, where, and how large: measured by rules, with no labels and no training."""
