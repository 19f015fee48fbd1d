"""Rotation-invariant texture, summed per region."""
