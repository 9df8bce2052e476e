# Ascend 950PR, the 28-core 9579 bin. docs/simulator.md says where each figure comes from.
format: 1
name: "950PR"
cube_cores: 28
vector_cores: 56
clock_hz: 1_650_000_000
l2_bytes: 134_217_728  # 128 MiB
memory_bytes: 137_438_953_472  # 128 GiB
memory_bytes_per_second: 1_432_000_000_000
host_link_bytes_per_second: 32_000_000_000
copy_overhead_ns: 10_000
launch_overhead_ns: 25_000
kernel_overhead_ns: 3_000
split_cores: true
fp32_slowdown: 2
