"""Names and addresses inside a node. Each node has a network namespace, so they are the same in all of them."""

from ipaddress import IPv4Network

NODE_NAME = "test-node"
BRIDGE = "pods"
POD_NETWORK = IPv4Network("10.200.0.0/20")
SERVICE_NETWORK = IPv4Network("10.201.0.0/20")
NODE_IP = str(POD_NETWORK[1])
API_SERVICE_IP = str(SERVICE_NETWORK[1])
DNS_IP = str(SERVICE_NETWORK[10])
API_PORT = 443
