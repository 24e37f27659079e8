"""A Kubernetes cluster on loopback: a real control plane, with stand-ins for the node and the Spark operator."""
