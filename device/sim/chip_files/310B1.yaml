# Ascend 310B1. docs/simulator.md says where each figure comes from.
format: 1
base: "310P3"  # for its fitted constants
name: "310B1"
cube_cores: 1
vector_cores: 1
clock_hz: 1_224_000_000
l2_bytes: 4_194_304  # 4 MiB
memory_bytes: 34_359_738_368  # 32 GiB
memory_bytes_per_second: 21_000_000_000
host_link_bytes_per_second: 21_000_000_000  # no link: the host shares this memory
copy_overhead_ns: 10_000
launch_overhead_ns: 75_000
kernel_overhead_ns: 4_000
