# Speed and accuracy gates for a model. Copy this beside your model.onnx.
#   make baseline    before a change
#   make check       after it: fails if the outputs moved or the model got slower
MODEL ?= model.onnx
DEVICE ?= sim:310P3
RUNS ?= npubench-runs
# The simulator repeats exactly, so jitter gives its repeats a spread. A card or a CPU has its own.
SPEED ?= --scenario offline --duration 2s --repeat 5 $(if $(filter sim%,$(DEVICE)),--jitter 2%)

RUN = npubench run "$(MODEL)" --device "$(DEVICE)"

.PHONY: check baseline accuracy speed
.NOTPARALLEL: # two runs at once would slow each other

check: accuracy speed

baseline:
	$(RUN) --mode accuracy --out "$(RUNS)/base-outputs"
	$(RUN) $(SPEED) --out "$(RUNS)/base"

accuracy:
	$(RUN) --mode accuracy --reference "$(RUNS)/base-outputs" --out "$(RUNS)/new-outputs"

speed:
	$(RUN) $(SPEED) --out "$(RUNS)/new"
	npubench compare "$(RUNS)/base" "$(RUNS)/new" --markdown "$(RUNS)/speed.md"
