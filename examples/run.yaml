# npubench run --config examples/run.yaml
# The keys are the options' names, and flags win over them. Paths start from this file's folder.
target: resnet50
device: sim:310P3
scenario: server
qps: 400
latency: 15ms
percentile: 99
batch: 4
batch-wait: 1ms
duration: 10s
