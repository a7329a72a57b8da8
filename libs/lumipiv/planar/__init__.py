"""Planar velocity from pairs of frames: arrays in, arrays out."""
