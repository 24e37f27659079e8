"""A stand-in for the scheduler and the kubelet, which runs containers as local processes."""
