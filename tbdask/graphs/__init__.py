"""The lung graph and its descriptor."""
