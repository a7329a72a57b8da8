"""How lumipiv travels: the Arrow codec, the generated gRPC stubs, and `Client`."""
