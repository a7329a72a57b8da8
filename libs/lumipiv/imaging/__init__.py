"""Particle images whose displacement is known exactly."""
