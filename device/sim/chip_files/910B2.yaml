# Ascend 910B2. docs/simulator.md says where each figure comes from.
format: 1
name: "910B2"
cube_cores: 24
vector_cores: 48
clock_hz: 1_800_000_000
l2_bytes: 201_326_592  # 192 MiB
memory_bytes: 68_719_476_736  # 64 GiB
memory_bytes_per_second: 1_382_000_000_000
host_link_bytes_per_second: 32_000_000_000
copy_overhead_ns: 10_000
launch_overhead_ns: 25_000
kernel_overhead_ns: 4_000
split_cores: true
# The rest is fitted: a script in benchmarks/ rewrites it.
accuracy:
  median_percent: 35.5
  p90_percent: 80.8
  measured_on: "51 held-out single operators (no matmul, few slow cases); whole models are unchecked"
costs:
  matmul: {floor: 1.367, start: 0.02231, mac: 1.026, vec: 1.788, load: 0.5299, store: 0.3034, memory: 0.8383, l2: 1.085, step: 7.642, ragged: 0.1, overlap: 0.3521}
  matmul_int8: {floor: 1.367, start: 0.06821, mac: 1.066, vec: 6.448, load: 0.2494, store: 8.424, memory: 0.8253, l2: 1.081, step: 27.75, ragged: 0.1, overlap: 0.2698}
  conv: {floor: 7.991, start: 0.08425, mac: 1.278, vec: 1.99, load: 0.4096, store: 1.29, memory: 0.8261, l2: 1.073, step: 111.2, ragged: 0.1, overlap: 0.2907}
  attention: {floor: 3.963, start: 0.08799, mac: 1.203, vec: 0.9705, load: 0.2844, store: 0.8394, memory: 0.8262, l2: 1.091, step: 819.6, ragged: 0.1, overlap: 0.1908}
  attention_decode: {floor: 20.1, start: 0.07715, mac: 1.154, vec: 1.5, load: 0.45, store: 1.635, memory: 0.8519, l2: 1.054, step: 286.4, ragged: 0.1, overlap: 0.0864}
  elementwise: {floor: 0.2187, start: 0.3935, mac: 1.15, vec: 4.675, load: 3.91, store: 1.114, memory: 1.072, l2: 0.9939, step: 581.6, ragged: 0.2578, overlap: 1.448}
  activation: {floor: 0.1911, start: 0.3613, mac: 1.15, vec: 3.762, load: 5.93, store: 1.311, memory: 1.061, l2: 1.006, step: 136.7, ragged: 0.11, overlap: 5.769}
  cast: {floor: 0.576, start: 0.608, mac: 1.15, vec: 2.783, load: 3.837, store: 1.188, memory: 1.069, l2: 1, step: 136.7, ragged: 0.11, overlap: 2.355}
  softmax: {floor: 1.478, start: 0.677, mac: 1.15, vec: 3.344, load: 3.934, store: 1.197, memory: 1.066, l2: 1.001, step: 180.1, ragged: 0.08952, overlap: 2.718}
  norm: {floor: 0.4213, start: 1.962, mac: 1.15, vec: 1.959, load: 3.79, store: 1.184, memory: 1.069, l2: 1.001, step: 85, ragged: 0.1129, overlap: 2.515}
  reduce: {floor: 0.576, start: 0.608, mac: 1.15, vec: 2.783, load: 3.837, store: 1.188, memory: 1.069, l2: 1, step: 136.7, ragged: 0.11, overlap: 2.355}
  transdata: {floor: 0.576, start: 0.608, mac: 1.15, vec: 2.783, load: 3.837, store: 1.188, memory: 1.069, l2: 1, step: 136.7, ragged: 0.11, overlap: 2.355}
  transpose: {floor: 1.116, start: 0.6686, mac: 1.15, vec: 2.69, load: 9.233, store: 1.357, memory: 1.071, l2: 0.9991, step: 136.7, ragged: 0.08207, overlap: 1.994}
  move: {floor: 0.576, start: 0.608, mac: 1.15, vec: 2.783, load: 3.837, store: 1.188, memory: 1.069, l2: 1, step: 136.7, ragged: 0.11, overlap: 2.355}
  other: {floor: 0.576, start: 0.608, mac: 1.15, vec: 2.783, load: 3.837, store: 1.188, memory: 1.069, l2: 1, step: 136.7, ragged: 0.11, overlap: 2.355}
