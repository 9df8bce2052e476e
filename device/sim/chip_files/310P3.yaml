# Ascend 310P3. docs/simulator.md says where each figure comes from.
format: 1
base: "910A"  # for any constants that are not fitted below
name: "310P3"
cube_cores: 8
vector_cores: 15  # 8 of them share a core with a cube
clock_hz: 1_060_000_000
l2_bytes: 16_777_216  # 16 MiB
memory_bytes: 24_000_000_000
memory_bytes_per_second: 144_000_000_000
host_link_bytes_per_second: 32_000_000_000
copy_overhead_ns: 10_000
launch_overhead_ns: 75_000
kernel_overhead_ns: 4_000
