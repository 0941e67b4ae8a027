"""Runs a Ray cluster of two nodes on loopback, and prints its address. Ends with its input."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
