"""The programs that are measured. Each runs in a process of its own, and answers the benchmark over a pipe."""
