"""What each kind of model is trained on for a rig, and how it is then assessed."""
