PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_SOURCES := $(wildcard native/*/*.c native/offline/*/*.c)
C_HEADERS := $(wildcard native/*/*.h native/offline/*/*.h)
LIBRARY_FILES := $(wildcard native/sim/library/*.[ch])
C_TEST_FILES := $(LIBRARY_FILES) $(wildcard tests/native/*.[ch] tests/fuzz/*.[ch] benchmarks/*.c)
EXTENSION := native/_core.abi3.so
# Two for each core, since tests wait for about a third of their time.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 4 ? 2 * n : 8)))
PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

.PHONY: help install simulated-ascendcl demo test test-python test-slow test-ascend test-c test-sanitizers test-aarch64 test-outside test-install fuzz lint lint-python types lint-c format bench clean

help:  ## list these targets
	@grep -hE '^[a-z-]+:.*##' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

install: $(VENV)/has-npubench $(EXTENSION)  ## build npubench into .venv

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-npubench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet "setuptools>=77" "tomli; python_version < '3.11'" --editable ".[all]"
	touch $@

# Only the extra's packages: a path would compile npubench again, and its name could fetch a stranger's.
$(VENV)/has-%: $(VENV)/has-npubench
	$(BIN)/python .ci/requirements.py $* >$@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@

$(EXTENSION): $(C_SOURCES) $(C_HEADERS) native/build_ffi.py | $(VENV)/has-npubench
	$(BIN)/python setup.py --quiet build_ext --inplace --force

demo: install  ## set up, then a Server run of resnet50 on the simulated 310P3
	$(BIN)/npubench run resnet50 --device sim:310P3 --qps 400 --latency 15ms

test: test-c test-python  ## the C and Python tests

test-python: $(VENV)/has-test install
	$(PYTEST) -m "not outside and not slow"

test-slow: $(VENV)/has-test install  ## the further cases of long trials and of hangs
	$(PYTEST) -m "slow and not outside"

test-outside: $(VENV)/has-test-outside install  ## slow checks against downloaded models and other tools
	$(BIN)/pytest -m "outside and not install"

test-install: $(VENV)/has-test-install  ## the sdist, the wheel and an install from git, on Python 3.10 and 3.13
	$(BIN)/pytest tests/install --numprocesses 2 --dist loadgroup

test-ascend: $(VENV)/has-test install  ## on a machine with an Ascend card, after sourcing CANN's set_env.sh
	NPUBENCH_ON_A_CARD=1 $(BIN)/pytest -m ascend

test-c:
	$(MAKE) -f tests/native/Makefile --jobs $(JOBS) --output-sync --no-print-directory

simulated-ascendcl:  ## the simulator as AscendCL's libraries, in build/ascendcl
	$(MAKE) -f native/sim/library/Makefile

test-sanitizers:  ## the C tests under ASan, UBSan and TSan
	$(MAKE) -f tests/native/Makefile SANITIZE=address,undefined
	$(MAKE) -f tests/native/Makefile SANITIZE=thread

test-aarch64:  ## the C tests on aarch64, cross-compiled and emulated on other hosts
	$(MAKE) -f tests/native/aarch64.mk --jobs $$(nproc) --output-sync --no-print-directory \
		PYTHON_INCLUDE=$(PYTHON_INCLUDE)

fuzz: $(VENV)/has-fuzz install  ## fuzz each parser for FUZZ_SECONDS=120, with clang; ONLY=name picks a target
	$(MAKE) -f tests/fuzz/Makefile PYTHON=$(BIN)/python

lint: lint-python types lint-c  ## ruff, import-linter, mypy, clang-format and clang-tidy

lint-python: $(VENV)/has-lint install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy names the package after its folder, so it reads a folder of links that has the right name.
TYPES_VIEW := .mypy_cache/npubench
types: $(VENV)/has-lint
	rm -rf $(TYPES_VIEW) && mkdir -p $(TYPES_VIEW)
	cd $(TYPES_VIEW) && ln -s ../../* . && $(abspath $(BIN))/mypy --cache-dir .. .

PYTHON_INCLUDE = $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")
lint-c:
	clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS) $(C_TEST_FILES)
	printf '%s\n' $(C_SOURCES) $(filter %.c,$(LIBRARY_FILES)) | xargs -P $$(nproc) -I {} clang-tidy --quiet {} -- \
		-std=c11 -Wall -Wextra -fno-caret-diagnostics -D_GNU_SOURCE -DPy_LIMITED_API=0x030A0000 \
		-Inative -isystem $(PYTHON_INCLUDE)

format: $(VENV)/has-lint  ## format the Python and C sources
	$(BIN)/ruff format .
	clang-format -i $(C_SOURCES) $(C_HEADERS) $(C_TEST_FILES)

bench: $(VENV)/has-test install  ## measure the targets on an idle machine; ONLY=name picks a group
	$(BIN)/python -m benchmarks $(ONLY)

clean:  ## remove what was built, except .venv
	rm -rf build dist $(EXTENSION) *.egg-info
