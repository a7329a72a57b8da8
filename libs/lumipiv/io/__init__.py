"""Recordings and masks in, results out."""
