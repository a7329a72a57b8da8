"""lumipiv's services on Ray Serve, and the gateway that serves them over gRPC."""
