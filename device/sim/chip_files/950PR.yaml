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
  median_percent: 12.2
  p90_percent: 64.9
  measured_on: "74 held-out single operators (no matmul); whole models are unchecked"
costs:
  matmul: {floor: 1.462, start: 0.5572, mac: 1.237, vec: 0.8785, load: 0.8649, store: 1.327, memory: 1.056, l2: 0.9022, step: 48.02, ragged: 0.1, overlap: 1.897}
  matmul_int8: {floor: 1.462, start: 0.5572, mac: 1.237, vec: 0.8785, load: 0.8649, store: 1.327, memory: 1.056, l2: 0.9022, step: 48.02, ragged: 0.1, overlap: 1.897}
  conv: {floor: 1.756, start: 0.7317, mac: 1.61, vec: 0.8785, load: 0.8485, store: 1.309, memory: 1.056, l2: 0.9022, step: 44.21, ragged: 0.1, overlap: 1.894}
  attention: {floor: 2.863, start: 0.5765, mac: 1.142, vec: 0.472, load: 0.7733, store: 1.757, memory: 1.056, l2: 0.9024, step: 11.56, ragged: 0.1, overlap: 2.271}
  attention_decode: {floor: 11.81, start: 0.5715, mac: 1.243, vec: 0.9576, load: 0.8528, store: 1.35, memory: 1.043, l2: 0.901, step: 11.52, ragged: 0.1, overlap: 2.005}
  elementwise: {floor: 0.326, start: 0.4417, mac: 1.15, vec: 0.668, load: 3.863, store: 0.6083, memory: 1.051, l2: 0.9036, step: 12.88, ragged: 0.1144, overlap: 2.3}
  activation: {floor: 0.4784, start: 0.5123, mac: 1.15, vec: 1.296, load: 3.811, store: 0.6076, memory: 1.054, l2: 0.9041, step: 95.4, ragged: 0.06649, overlap: 3.151}
  cast: {floor: 0.619, start: 0.5489, mac: 1.15, vec: 0.6634, load: 2.343, store: 0.56, memory: 1.056, l2: 0.9022, step: 95.4, ragged: 0.06649, overlap: 2.02}
  softmax: {floor: 0.2608, start: 1.802, mac: 1.15, vec: 0.1601, load: 0.425, store: 0.2251, memory: 1.064, l2: 0.8745, step: 2873, ragged: 0.007337, overlap: 2.335}
  norm: {floor: 1.767, start: 0.2933, mac: 1.15, vec: 0.5389, load: 3.286, store: 0.5977, memory: 1.054, l2: 0.9059, step: 19.43, ragged: 0.02262, overlap: 2.149}
  reduce: {floor: 0.619, start: 0.5489, mac: 1.15, vec: 0.6634, load: 2.343, store: 0.56, memory: 1.056, l2: 0.9022, step: 95.4, ragged: 0.06649, overlap: 2.02}
  transdata: {floor: 0.619, start: 0.5489, mac: 1.15, vec: 0.6634, load: 2.343, store: 0.56, memory: 1.056, l2: 0.9022, step: 95.4, ragged: 0.06649, overlap: 2.02}
  transpose: {floor: 0.773, start: 0.5717, mac: 1.15, vec: 0.7605, load: 8.047, store: 0.6205, memory: 1.059, l2: 0.901, step: 95.4, ragged: 0.2013, overlap: 1.247}
  move: {floor: 0.619, start: 0.5489, mac: 1.15, vec: 0.6634, load: 2.343, store: 0.56, memory: 1.056, l2: 0.9022, step: 95.4, ragged: 0.06649, overlap: 2.02}
  other: {floor: 0.619, start: 0.5489, mac: 1.15, vec: 0.6634, load: 2.343, store: 0.56, memory: 1.056, l2: 0.9022, step: 95.4, ragged: 0.06649, overlap: 2.02}
