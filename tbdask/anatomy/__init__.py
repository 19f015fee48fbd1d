"""Grids, resampling, lungs and supervoxels."""
