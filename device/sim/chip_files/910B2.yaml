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
  median_percent: 27.0
  p90_percent: 59.8
  measured_on: "51 held-out single operators (no matmul, few slow cases); whole models are unchecked"
costs:
  matmul: {floor: 1.367, start: 0.02231, mac: 1.026, vec: 1.788, load: 0.5299, store: 0.3034, memory: 0.8383, l2: 1.085, step: 7.642, ragged: 0.1, overlap: 0.3521}
  matmul_int8: {floor: 1.367, start: 0.06821, mac: 1.066, vec: 6.448, load: 0.2494, store: 8.424, memory: 0.8253, l2: 1.081, step: 27.75, ragged: 0.1, overlap: 0.2698}
  conv: {floor: 7.972, start: 0.08425, mac: 1.279, vec: 2.008, load: 0.433, store: 1.296, memory: 0.8133, l2: 1.091, step: 101.4, ragged: 0.1, overlap: 0.2908}
  attention: {floor: 3.969, start: 0.088, mac: 1.203, vec: 0.9771, load: 0.2949, store: 0.8417, memory: 0.8133, l2: 1.109, step: 818.8, ragged: 0.1, overlap: 0.1906}
  attention_decode: {floor: 20.08, start: 0.07715, mac: 1.154, vec: 1.533, load: 0.4741, store: 1.641, memory: 0.8367, l2: 1.071, step: 288.4, ragged: 0.1, overlap: 0.08591}
  elementwise: {floor: 0.2281, start: 0.4081, mac: 1.15, vec: 5.419, load: 3.821, store: 1.066, memory: 1.033, l2: 1.011, step: 566.6, ragged: 0.2396, overlap: 1.11}
  activation: {floor: 0.307, start: 0.491, mac: 1.15, vec: 3.226, load: 2.744, store: 1.052, memory: 1.021, l2: 1.027, step: 136.5, ragged: 0.1081, overlap: 3.036}
  cast: {floor: 0.6416, start: 0.6645, mac: 1.15, vec: 2.789, load: 3.12, store: 1.106, memory: 1.031, l2: 1.017, step: 136.5, ragged: 0.1081, overlap: 1.717}
  softmax: {floor: 1.455, start: 0.7375, mac: 1.15, vec: 3.329, load: 3.13, store: 1.107, memory: 1.029, l2: 1.018, step: 179.2, ragged: 0.08812, overlap: 2.068}
  norm: {floor: 0.4103, start: 1.981, mac: 1.15, vec: 1.97, load: 3.395, store: 1.138, memory: 1.031, l2: 1.018, step: 86.77, ragged: 0.1077, overlap: 1.847}
  reduce: {floor: 0.6416, start: 0.6645, mac: 1.15, vec: 2.789, load: 3.12, store: 1.106, memory: 1.031, l2: 1.017, step: 136.5, ragged: 0.1081, overlap: 1.717}
  transdata: {floor: 0.6416, start: 0.6645, mac: 1.15, vec: 2.789, load: 3.12, store: 1.106, memory: 1.031, l2: 1.017, step: 136.5, ragged: 0.1081, overlap: 1.717}
  transpose: {floor: 1.833, start: 0.735, mac: 1.15, vec: 2.739, load: 8.285, store: 1.293, memory: 1.034, l2: 1.015, step: 136.5, ragged: 0.08203, overlap: 1.325}
  move: {floor: 0.6416, start: 0.6645, mac: 1.15, vec: 2.789, load: 3.12, store: 1.106, memory: 1.031, l2: 1.017, step: 136.5, ragged: 0.1081, overlap: 1.717}
  other: {floor: 0.6416, start: 0.6645, mac: 1.15, vec: 2.789, load: 3.12, store: 1.106, memory: 1.031, l2: 1.017, step: 136.5, ragged: 0.1081, overlap: 1.717}
