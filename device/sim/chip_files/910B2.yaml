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
  median_percent: 25.4
  p90_percent: 60.8
  measured_on: "51 held-out single operators (no matmul, few slow cases); whole models are unchecked"
costs:
  matmul: {floor: 1.367, start: 0.02231, mac: 1.026, vec: 1.788, load: 0.5299, store: 0.3034, memory: 0.8383, l2: 1.085, step: 7.642, ragged: 0.1, overlap: 0.3521}
  matmul_int8: {floor: 1.367, start: 0.06821, mac: 1.066, vec: 6.448, load: 0.2494, store: 8.424, memory: 0.8253, l2: 1.081, step: 27.75, ragged: 0.1, overlap: 0.2698}
  conv: {floor: 1.386, start: 0.08362, mac: 1.074, vec: 2.062, load: 0.41, store: 1.289, memory: 0.8133, l2: 1.091, step: 91.34, ragged: 0.6473, overlap: 0.2863}
  attention: {floor: 3.66, start: 0.08783, mac: 1.092, vec: 1.022, load: 0.2901, store: 0.8412, memory: 0.8134, l2: 1.109, step: 847.7, ragged: 0.1453, overlap: 0.1867}
  attention_decode: {floor: 19.99, start: 0.07693, mac: 1.073, vec: 1.586, load: 0.4722, store: 1.64, memory: 0.8368, l2: 1.071, step: 288.8, ragged: 0.1453, overlap: 0.08484}
  elementwise: {floor: 0.2285, start: 0.4081, mac: 1.15, vec: 5.521, load: 3.818, store: 1.067, memory: 1.033, l2: 1.011, step: 565.8, ragged: 0.2389, overlap: 1.11}
  activation: {floor: 0.3072, start: 0.4909, mac: 1.15, vec: 3.226, load: 2.742, store: 1.053, memory: 1.021, l2: 1.026, step: 136.4, ragged: 0.1081, overlap: 3.036}
  cast: {floor: 0.6422, start: 0.6644, mac: 1.15, vec: 2.8, load: 3.117, store: 1.107, memory: 1.032, l2: 1.017, step: 136.4, ragged: 0.1081, overlap: 1.715}
  softmax: {floor: 1.456, start: 0.7374, mac: 1.15, vec: 3.329, load: 3.127, store: 1.108, memory: 1.029, l2: 1.018, step: 179, ragged: 0.0881, overlap: 2.067}
  norm: {floor: 0.4097, start: 1.982, mac: 1.15, vec: 1.97, load: 3.392, store: 1.139, memory: 1.031, l2: 1.018, step: 86.75, ragged: 0.1077, overlap: 1.846}
  reduce: {floor: 0.6422, start: 0.6644, mac: 1.15, vec: 2.8, load: 3.117, store: 1.107, memory: 1.032, l2: 1.017, step: 136.4, ragged: 0.1081, overlap: 1.715}
  transdata: {floor: 0.6422, start: 0.6644, mac: 1.15, vec: 2.8, load: 3.117, store: 1.107, memory: 1.032, l2: 1.017, step: 136.4, ragged: 0.1081, overlap: 1.715}
  transpose: {floor: 1.848, start: 0.7344, mac: 1.15, vec: 2.751, load: 8.266, store: 1.296, memory: 1.034, l2: 1.015, step: 136.4, ragged: 0.08209, overlap: 1.321}
  move: {floor: 0.6422, start: 0.6644, mac: 1.15, vec: 2.8, load: 3.117, store: 1.107, memory: 1.032, l2: 1.017, step: 136.4, ragged: 0.1081, overlap: 1.715}
  other: {floor: 0.6422, start: 0.6644, mac: 1.15, vec: 2.8, load: 3.117, store: 1.107, memory: 1.032, l2: 1.017, step: 136.4, ragged: 0.1081, overlap: 1.715}
