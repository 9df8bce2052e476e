"""`ray_node.py FOLDER [ADDRESS]` is a Ray node on loopback with one NPU, until its stdin closes.

Without an address it is the head, and prints one."""

import os
import signal
import sys
from unittest import mock

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

folder, *address = sys.argv[1:]
sizes = {"num_cpus": 1, "resources": {"NPU": 1}, "object_store_memory": 80 * 2**20}
if address:
    node = Node(RayParams(gcs_address=address[0], node_ip_address="127.0.0.1", **sizes), head=False)
    print("joined", flush=True)
else:
    with mock.patch.object(Node, "start_api_server"):  # which would ask the clouds' metadata services
        cluster = ray.init("local", include_dashboard=False, log_to_driver=False, _temp_dir=folder, **sizes)
    print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
if address:
    node.kill_all_processes(check_alive=False, allow_graceful=True)
ray.shutdown()
os.killpg(0, signal.SIGKILL)
