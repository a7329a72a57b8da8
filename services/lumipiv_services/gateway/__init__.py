"""The one door to the services: gRPC, the live page and the metrics."""
