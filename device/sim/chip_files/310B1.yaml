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
# The rest is fitted: a script in benchmarks/ rewrites it.
accuracy:
  median_percent: 22.6
  p90_percent: 36.6
  measured_on: "13 published rates of 3 fp16 models, each left out of its own fit"
costs:
  matmul: {floor: 0.8144, start: 0.4653, mac: 1.525, vec: 1.5, load: 1, store: 1, memory: 0.3335, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  matmul_int8: {floor: 0.8144, start: 0.4653, mac: 1.525, vec: 1.5, load: 1, store: 1, memory: 0.3335, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  conv: {floor: 0.8144, start: 0.4653, mac: 1.15, vec: 1.5, load: 0.4488, store: 0.4488, memory: 0.2163, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  attention: {floor: 0.8144, start: 0.4653, mac: 1.525, vec: 3.252, load: 1, store: 1, memory: 0.3335, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  attention_decode: {floor: 0.8144, start: 0.4653, mac: 1.525, vec: 3.252, load: 1, store: 1, memory: 0.3335, l2: 1, step: 100, ragged: 0.1, overlap: 1.5}
  elementwise: {floor: 0.438, start: 0.7485, mac: 1.15, vec: 6.488, load: 0.9013, store: 1.34, memory: 0.2926, l2: 2.005, step: 0.3731, ragged: 0.1669, overlap: 4.635}
  activation: {floor: 0.7472, start: 0.5729, mac: 1.15, vec: 3.117, load: 0.8259, store: 0.9745, memory: 0.287, l2: 1.996, step: 30.23, ragged: 0.3353, overlap: 5.34}
  cast: {floor: 0.4391, start: 0.8807, mac: 1.15, vec: 3.504, load: 0.7249, store: 0.7897, memory: 0.2861, l2: 2.179, step: 30.23, ragged: 0.3353, overlap: 8.356}
  softmax: {floor: 0.652, start: 0.5571, mac: 1.15, vec: 3.834, load: 0.8325, store: 0.9836, memory: 0.2875, l2: 1.995, step: 30.32, ragged: 9.196, overlap: 4.149}
  norm: {floor: 1.151, start: 0.6045, mac: 1.15, vec: 4.669, load: 0.8325, store: 0.9836, memory: 0.2875, l2: 1.995, step: 24.6, ragged: 0.3353, overlap: 4.131}
  reduce: {floor: 0.7098, start: 0.5672, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.2875, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  transdata: {floor: 1.314, start: 0.3898, mac: 1.15, vec: 7.192, load: 0.6339, store: 0.7396, memory: 0.2975, l2: 2.018, step: 30.23, ragged: 0.2888, overlap: 5.076}
  transpose: {floor: 0.3709, start: 0.4643, mac: 1.15, vec: 4.356, load: 0.9731, store: 1.187, memory: 0.288, l2: 1.983, step: 25.04, ragged: 3.608, overlap: 3.285}
  move: {floor: 0.7098, start: 0.5672, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.2875, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  other: {floor: 0.7098, start: 0.5672, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.2875, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
