# The C tests on aarch64, which most Ascend hosts are. Run it as `make test-aarch64`.
override OUT := build/c-aarch64
ifneq ($(shell uname -m),aarch64)
override CC := aarch64-linux-gnu-gcc
# Many of those hosts have pages of 64 KiB. QEMU 9 and later ignore the setting.
override LAUNCH := QEMU_PAGESIZE=65536 qemu-aarch64 -L /usr/aarch64-linux-gnu
endif
include tests/native/Makefile

# native/python needs an interpreter to run, so it is only compiled. The host's Python headers serve, as both
# processors are 64-bit and little-endian. Debian keeps pyconfig.h in a folder for each, hence the link.
PYTHON_OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(wildcard native/python/*.c))
PYTHON_CONFIG := $(OUT)/include/aarch64-linux-gnu/$(notdir $(PYTHON_INCLUDE))
all: $(PYTHON_OBJECTS)
$(PYTHON_OBJECTS): FLAGS += -DPy_LIMITED_API=0x030A0000 -isystem $(PYTHON_INCLUDE) -idirafter $(OUT)/include
$(PYTHON_OBJECTS): | $(PYTHON_CONFIG)

$(PYTHON_CONFIG):
	@mkdir -p $(@D)
	@ln -sfn /usr/include/$(shell uname -m)-linux-gnu/$(@F) $@
