"""How a stream of shots is paired, batched and spread over a service's replicas."""
