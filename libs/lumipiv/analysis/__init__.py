"""What is worked out from a result, and drawn."""
