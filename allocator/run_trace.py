"""A run's device memory, from the records in its events.bin."""

from pathlib import Path

from ..errors import UsageError
from ..records.events import read_records
from ..records.kernel_costs import read_kernel_costs
from ..records.memory import POOL_POLICIES, PURPOSES
from .trace import Recording, Trace
from .trace_builder import TraceBuilder


def trace_run(events: Path, device: int | None = None) -> Trace:
    """Of one device: the first, unless told."""
    pools = {int(pool["device"]): pool for chunk in read_records(events, "pool") for pool in chunk}
    if not pools:
        raise UsageError(f"{events} records no device memory: only a model on an NPU, without workers, does")
    devices = ", ".join(map(str, pools))
    device = next(iter(pools)) if device is None else device
    if device not in pools:
        raise UsageError(f"the run did not use device {device}, only {devices}")
    pool = pools[device]
    if not 0 <= pool["policy"] < len(POOL_POLICIES):
        raise UsageError(f"{events} names an allocator that this version of npubench does not know")

    builder = TraceBuilder()
    outside_pool = []
    peak_reserved = 0
    for chunk in read_records(events, "memory"):
        columns = chunk[chunk["device"] == device][["purpose", "address", "bytes", "reserved_bytes"]]
        for purpose, address, size, reserved in columns.tolist():
            label = PURPOSES[purpose] if 0 <= purpose < len(PURPOSES) else f"purpose {purpose}"
            peak_reserved = max(peak_reserved, reserved)
            if not address:
                outside_pool += [(label, size)] if size > 0 else []
            elif size < 0:
                if not builder.free(address):
                    raise UsageError(f"{events} is damaged: it frees {address:#x}, which is not allocated")
            elif address in builder.live:
                raise UsageError(f"{events} is damaged: it allocates {address:#x} twice")
            else:
                builder.allocate(address, size, address=address, owner=builder.owner(label))

    trace = builder.finish(events.resolve().parent.name, f"run on device {device}")
    trace.simulated = bool(pool["is_simulated"])
    trace.outside_pool = outside_pool
    trace.recorded = Recording(
        POOL_POLICIES[pool["policy"]], peak_reserved, capacity_bytes=int(pool["capacity_bytes"]) or None
    )
    trace.inferred.append("Weights and workspace lie outside the pool, and count under every policy.")
    caveats = (costs.get("caveat") for costs in read_kernel_costs(events).values())
    if caveat := next(filter(None, caveats), None):
        trace.inferred.append(f"The run was simulated at {caveat}.")
    if len(pools) > 1:
        trace.inferred.append(f"The run used devices {devices}; --device picks one.")
    return trace
