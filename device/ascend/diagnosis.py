"""Turns a failure to load or start AscendCL into its cause, and what to do about it."""

import os
import re
from glob import glob

from ...errors import NpubenchError
from ...native.cann import CallError, LoadError
from .install import Install, UnavailableError, stubs_error

_STUB_LIBRARY = 100039
_NO_DEVICE = (107001, 207004)
_DRIVER_ERRORS = (507008, 507899)
_MISSING_LIBRARY = re.compile(r"(\S+): cannot open shared object file: No such file")
_DRIVER_LIBRARIES = ("libascend_hal", "libdrvdsmi", "libdcmi")
_CARD_FILES = "/dev/davinci[0-9]*"
_VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


def explain_load(install: Install, error: LoadError) -> UnavailableError:
    missing = _MISSING_LIBRARY.match(str(error))
    if missing and missing[1].startswith(_DRIVER_LIBRARIES):
        if not (driver := install.driver_folder):
            return _no_driver(error)
        advice = f"{install.setup_advice}, or add {driver}/lib64/driver to LD_LIBRARY_PATH"
        return UnavailableError("library-path", f"CANN cannot find the driver's {missing[1]}: {advice}")
    if missing and not install.is_on_library_path:
        return UnavailableError("library-path", f"CANN cannot find its {missing[1]}: {install.setup_advice}")
    return UnavailableError(
        "broken-cann",
        f"the CANN in {install.root} does not load ({error}): install it again for this machine",
    )


def explain_call(install: Install, error: CallError, *, simulated: bool) -> NpubenchError:
    if error.status == _STUB_LIBRARY:
        return stubs_error(install.library_folder)
    if error.status in _NO_DEVICE:
        return explain_no_cards(install, simulated=simulated)
    if not simulated:  # which needs no driver, library path or device files
        if _lacks_driver(install):
            return _no_driver(error)
        if not install.is_on_library_path:
            return UnavailableError("library-path", f"CANN did not start: {install.setup_advice}. {error}")
        if not any(os.access(path, os.R_OK | os.W_OK) for path in glob(_CARD_FILES)):
            return _no_cards(f". {error}")
    if error.status in _DRIVER_ERRORS:
        return UnavailableError(
            "no-driver",
            "the Ascend driver does not answer: check with `npu-smi info` that it is installed and loaded, "
            f"and that no other container holds the card. {error}",
        )
    return error


def explain_no_cards(install: Install, *, simulated: bool) -> UnavailableError:
    """With devlib's stub in the driver's place, CANN may start and count no card."""
    return _no_driver("it finds no card") if not simulated and _lacks_driver(install) else _no_cards()


def _no_cards(detail: str = "") -> UnavailableError:
    files = glob(_CARD_FILES)
    if files and not any(os.access(path, os.R_OK | os.W_OK) for path in files):
        advice = f"this user may not open {min(files)}, so join its group (usually HwHiAiUser)"
    else:
        advice = "check `npu-smi info`, and give a container its /dev/davinci* devices"
    return UnavailableError("no-device", f"CANN finds no Ascend card{_visibility()}: {advice}{detail}")


def no_such_device(device: int, count: int) -> UnavailableError:
    there = "only card 0" if count == 1 else f"cards 0 to {count - 1}"
    return UnavailableError(
        "no-device",
        f"there is no Ascend card {device}: CANN finds {there}{_visibility()}; `npubench devices` lists them",
    )


def _lacks_driver(install: Install) -> bool:
    return not install.driver_folder and not glob(_CARD_FILES)


def _no_driver(symptom: NpubenchError | str) -> UnavailableError:
    return UnavailableError(
        "no-driver",
        "CANN is installed, but the Ascend driver is not: install it, or mount /usr/local/Ascend/driver "
        f"in the container ({symptom})",
    )


def _visibility() -> str:
    listed = os.environ.get(_VISIBLE)
    return "" if listed is None else f" with {_VISIBLE}={listed}, which numbers its cards from 0"
