# Ascend 910A. docs/simulator.md says where each figure comes from.
format: 1
name: "910A"
cube_cores: 32
vector_cores: 32  # each shares a core with a cube
clock_hz: 1_000_000_000
l2_bytes: 33_554_432  # 32 MiB
memory_bytes: 34_359_738_368  # assumed: the 32 GB that is commonly published, read as GiB
memory_bytes_per_second: 1_024_000_000_000
host_link_bytes_per_second: 32_000_000_000
copy_overhead_ns: 10_000
launch_overhead_ns: 25_000
kernel_overhead_ns: 4_000
# The rest is fitted: a script in benchmarks/ rewrites it.
costs:
  matmul: {floor: 0.5401, start: 0.5767, mac: 2.661, vec: 1.454, load: 1.149, store: 0.5165, memory: 0.9797, l2: 2.009, step: 207.2, ragged: 0.1, overlap: 1.508}
  matmul_int8: {floor: 0.726, start: 0.5602, mac: 1.632, vec: 1.454, load: 0.9528, store: 0.4956, memory: 0.9914, l2: 1.995, step: 73.71, ragged: 0.1, overlap: 1.189}
  conv: {floor: 1.129, start: 0.7622, mac: 2.015, vec: 1.409, load: 0.7528, store: 0.2357, memory: 0.948, l2: 2.13, step: 7.737, ragged: 0.1, overlap: 0.7439}
  attention: {floor: 0.726, start: 0.5602, mac: 1.632, vec: 1.454, load: 0.9528, store: 0.4956, memory: 0.9914, l2: 1.995, step: 73.71, ragged: 0.1, overlap: 1.189}
  attention_decode: {floor: 0.726, start: 0.5602, mac: 1.632, vec: 1.454, load: 0.9528, store: 0.4956, memory: 0.9914, l2: 1.995, step: 73.71, ragged: 0.1, overlap: 1.189}
  elementwise: {floor: 0.3764, start: 0.6434, mac: 1.15, vec: 6.488, load: 0.9013, store: 1.34, memory: 1.009, l2: 2.005, step: 0.3731, ragged: 0.1669, overlap: 4.635}
  activation: {floor: 0.6423, start: 0.4924, mac: 1.15, vec: 3.117, load: 0.8259, store: 0.9745, memory: 0.9897, l2: 1.996, step: 30.23, ragged: 0.3353, overlap: 5.34}
  cast: {floor: 0.3774, start: 0.757, mac: 1.15, vec: 3.504, load: 0.7249, store: 0.7897, memory: 0.9867, l2: 2.179, step: 30.23, ragged: 0.3353, overlap: 8.356}
  softmax: {floor: 0.5604, start: 0.4788, mac: 1.15, vec: 3.834, load: 0.8325, store: 0.9836, memory: 0.9914, l2: 1.995, step: 30.32, ragged: 9.196, overlap: 4.149}
  norm: {floor: 0.9894, start: 0.5196, mac: 1.15, vec: 4.669, load: 0.8325, store: 0.9836, memory: 0.9914, l2: 1.995, step: 24.6, ragged: 0.3353, overlap: 4.131}
  reduce: {floor: 0.6101, start: 0.4875, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.9914, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  transdata: {floor: 1.129, start: 0.3351, mac: 1.15, vec: 7.192, load: 0.6339, store: 0.7396, memory: 1.026, l2: 2.018, step: 30.23, ragged: 0.2888, overlap: 5.076}
  transpose: {floor: 0.3188, start: 0.3991, mac: 1.15, vec: 4.356, load: 0.9731, store: 1.187, memory: 0.9933, l2: 1.983, step: 25.04, ragged: 3.608, overlap: 3.285}
  move: {floor: 0.6101, start: 0.4875, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.9914, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
  other: {floor: 0.6101, start: 0.4875, mac: 1.15, vec: 3.953, load: 0.8325, store: 0.9836, memory: 0.9914, l2: 1.995, step: 30.23, ragged: 0.3353, overlap: 4.154}
