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
# The rest is fitted: a script in benchmarks/ rewrites it.
accuracy:
  median_percent: 7.2
  p90_percent: 20.0
  measured_on: "120 published rates of 10 fp16 models, each left out of its own fit"
costs:
  matmul: {floor: 0.646, start: 0.3691, mac: 1.525, vec: 1.5, load: 1, store: 1, memory: 0.8202, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  matmul_int8: {floor: 0.646, start: 0.3691, mac: 1.525, vec: 1.5, load: 1, store: 1, memory: 0.8202, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  conv: {floor: 0.646, start: 0.3691, mac: 1.15, vec: 1.5, load: 0.4743, store: 0.4743, memory: 0.4899, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  attention: {floor: 0.646, start: 0.3691, mac: 1.525, vec: 3.252, load: 1, store: 1, memory: 0.8202, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  attention_decode: {floor: 0.646, start: 0.3691, mac: 1.525, vec: 3.252, load: 1, store: 1, memory: 0.8202, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  elementwise: {floor: 0.3474, start: 0.5937, mac: 1.15, vec: 6.488, load: 0.9013, store: 1.34, memory: 0.7196, l2: 2.005, step: 0.3731, ragged: 0.1669, overlap: 4.635}
  activation: {floor: 0.5927, start: 0.4544, mac: 1.15, vec: 3.117, load: 0.8259, store: 0.9745, memory: 0.7059, l2: 1.996, step: 30.23, ragged: 0.3353, overlap: 5.34}
  cast: {floor: 0.3483, start: 0.6986, mac: 1.15, vec: 3.504, load: 0.7249, store: 0.7897, memory: 0.7037, l2: 2.179, step: 30.23, ragged: 0.3353, overlap: 8.356}
  softmax: {floor: 0.5172, start: 0.4419, mac: 1.15, vec: 3.834, load: 0.8325, store: 0.9836, memory: 0.7071, l2: 1.995, step: 30.32, ragged: 9.196, overlap: 4.149}
  norm: {floor: 0.913, start: 0.4795, mac: 1.15, vec: 4.669, load: 0.8325, store: 0.9836, memory: 0.7071, l2: 1.995, step: 24.6, ragged: 0.3353, overlap: 4.131}
  reduce: {floor: 0.563, start: 0.4499, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.7071, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  transdata: {floor: 1.042, start: 0.3092, mac: 1.15, vec: 7.192, load: 0.6339, store: 0.7396, memory: 0.7318, l2: 2.018, step: 30.23, ragged: 0.2888, overlap: 5.076}
  transpose: {floor: 0.2942, start: 0.3683, mac: 1.15, vec: 4.356, load: 0.9731, store: 1.187, memory: 0.7084, l2: 1.983, step: 25.04, ragged: 3.608, overlap: 3.285}
  move: {floor: 0.563, start: 0.4499, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.7071, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  other: {floor: 0.563, start: 0.4499, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.7071, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
