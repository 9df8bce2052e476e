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
# The rest is fitted: a script in benchmarks/ rewrites it.
accuracy:
  median_percent: 9.0
  p90_percent: 67.0
  measured_on: "74 held-out single operators (no matmul); whole models are unchecked"
costs:
  matmul: {floor: 1.444, start: 0.5613, mac: 1.214, vec: 0.8731, load: 1.046, store: 1.254, memory: 1.048, l2: 0.9119, step: 48.22, ragged: 0.1, overlap: 1.98}
  matmul_int8: {floor: 1.444, start: 0.5613, mac: 1.214, vec: 0.8731, load: 1.046, store: 1.254, memory: 1.048, l2: 0.9119, step: 48.22, ragged: 0.1, overlap: 1.98}
  conv: {floor: 1.71, start: 0.7407, mac: 1.487, vec: 0.8731, load: 1.416, store: 1.228, memory: 1.048, l2: 0.9119, step: 44.61, ragged: 0.1, overlap: 1.978}
  attention: {floor: 2.863, start: 0.5812, mac: 1.133, vec: 0.4797, load: 0.8267, store: 1.575, memory: 1.048, l2: 0.9121, step: 11.42, ragged: 0.1, overlap: 2.357}
  attention_decode: {floor: 11.13, start: 0.5764, mac: 1.217, vec: 0.925, load: 1.022, store: 1.28, memory: 1.037, l2: 0.9111, step: 11.89, ragged: 0.1, overlap: 2.196}
  elementwise: {floor: 0.33, start: 0.4442, mac: 1.15, vec: 0.6111, load: 3.847, store: 0.6088, memory: 1.043, l2: 0.9135, step: 12.74, ragged: 0.1101, overlap: 2.133}
  activation: {floor: 0.4925, start: 0.5171, mac: 1.15, vec: 1.035, load: 3.688, store: 0.6067, memory: 1.044, l2: 0.9163, step: 95.34, ragged: 0.06618, overlap: 2.522}
  cast: {floor: 0.6229, start: 0.55, mac: 1.15, vec: 0.6074, load: 2.315, store: 0.56, memory: 1.048, l2: 0.9119, step: 95.34, ragged: 0.06618, overlap: 1.837}
  softmax: {floor: 0.2611, start: 1.794, mac: 1.15, vec: 0.1521, load: 0.422, store: 0.2247, memory: 1.057, l2: 0.8833, step: 2910, ragged: 0.007352, overlap: 2.118}
  norm: {floor: 1.769, start: 0.2931, mac: 1.15, vec: 0.5035, load: 3.274, store: 0.5987, memory: 1.046, l2: 0.9157, step: 19.32, ragged: 0.02249, overlap: 1.969}
  reduce: {floor: 0.6229, start: 0.55, mac: 1.15, vec: 0.6074, load: 2.315, store: 0.56, memory: 1.048, l2: 0.9119, step: 95.34, ragged: 0.06618, overlap: 1.837}
  transdata: {floor: 0.6229, start: 0.55, mac: 1.15, vec: 0.6074, load: 2.315, store: 0.56, memory: 1.048, l2: 0.9119, step: 95.34, ragged: 0.06618, overlap: 1.837}
  transpose: {floor: 0.7824, start: 0.5733, mac: 1.15, vec: 0.6912, load: 7.852, store: 0.621, memory: 1.051, l2: 0.9107, step: 95.34, ragged: 0.2022, overlap: 1.144}
  move: {floor: 0.6229, start: 0.55, mac: 1.15, vec: 0.6074, load: 2.315, store: 0.56, memory: 1.048, l2: 0.9119, step: 95.34, ragged: 0.06618, overlap: 1.837}
  other: {floor: 0.6229, start: 0.55, mac: 1.15, vec: 0.6074, load: 2.315, store: 0.56, memory: 1.048, l2: 0.9119, step: 95.34, ragged: 0.06618, overlap: 1.837}
