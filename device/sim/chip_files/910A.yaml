# Ascend 910A. docs/simulator.md says where each figure comes from.
format: 1
name: "910A"
cube_cores: 32
vector_cores: 32  # each shares a core with a cube
clock_hz: 1_000_000_000
l2_bytes: 33_554_432  # 32 MiB
memory_bytes: 34_359_738_368  # assumed: the 32 GB that is commonly published, read as GiB
memory_bytes_per_second: 1_024_000_000_000
host_link_bytes_per_second: 32_000_000_000
copy_overhead_ns: 10_000
launch_overhead_ns: 25_000
kernel_overhead_ns: 4_000
