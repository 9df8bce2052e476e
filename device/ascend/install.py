"""Where CANN and the driver are installed. It only looks at files, and loads nothing."""

import os
import platform
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import UsageError

# Until 8.5 the first held everything. It still ships beside the others, but is announced for retirement.
LIBRARIES = ("libascendcl.so", "libacl_rt.so", "libacl_mdl.so")
_ROOT_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
_USUAL_FOLDERS = ("/usr/local/Ascend", "~/Ascend")
_LAYOUTS = ("cann", "ascend-toolkit/latest", "nnrt/latest", "nnae/latest")  # the newest first
_STUB_FOLDERS = {"devlib", "stub"}
_HOST_FOLDER = f"{platform.machine()}-linux"
_VERSION_FILES = (
    f"{_HOST_FOLDER}/ascend_*_install.info",
    "ascend_*_install.info",
    "share/info/runtime/version.info",
    "runtime/version.info",
    "version.info",
)
_DRIVER_RECORD = Path("/etc/ascend_install.info")


class UnavailableError(UsageError):
    """No card can be used. The message says what to do, and `cause` is one word for programs."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Install:
    root: Path
    library_folder: Path

    @property
    def libraries(self) -> list[Path]:
        return _libraries_in(self.library_folder)

    @property
    def version(self) -> str | None:
        files = (path for pattern in _VERSION_FILES for path in sorted(self.root.glob(pattern), reverse=True))
        return next(filter(None, (_setting(path, "version") for path in files)), None)

    @property
    def driver_folder(self) -> Path | None:
        """The driver is a package of its own, usually beside CANN."""
        places = [*list(self.root.parents)[:2], _setting(_DRIVER_RECORD, "driver_install_path_param")]
        folders = (Path(place, "driver") for place in (*places, _USUAL_FOLDERS[0]) if place)
        return next(filter(os.path.isdir, folders), None)

    @property
    def driver_version(self) -> str | None:
        folder = self.driver_folder
        return _setting(folder / "version.info", "version") if folder else None

    @property
    def stub_folders(self) -> list[Path]:
        folders = (self.root / "devlib", self.root / _HOST_FOLDER / "devlib")
        return list(filter(os.path.isdir, folders))

    @property
    def is_on_library_path(self) -> bool:
        return os.path.realpath(self.library_folder) in map(os.path.realpath, library_path())

    @property
    def setup_advice(self) -> str:
        scripts = (self.root / "set_env.sh", self.root.parent / "set_env.sh")
        script = next(filter(os.path.isfile, scripts), None)
        if script is None:
            return "source CANN's set_env.sh before npubench starts"
        return f"run `source {shlex.quote(str(script))}` before npubench starts"


def find_install() -> Install:
    """The environment comes first, then the usual folders. Raises UnavailableError."""
    for variable in _ROOT_VARIABLES:
        if value := os.environ.get(variable):
            return _named_install(variable, Path(os.path.expanduser(value)).absolute())
    on_path = [folder for folder in library_path() if _libraries_in(folder)]
    for folder in on_path:
        if not _holds_stubs(folder):
            parent = folder.parent
            return Install(parent.parent if parent.name in (_HOST_FOLDER, "runtime") else parent, folder)
    for base in _USUAL_FOLDERS:
        for layout in _LAYOUTS:
            for install in _installs_at(Path(os.path.expanduser(base), layout)):
                return install
    if on_path:
        raise stubs_error(on_path[0])
    raise UnavailableError(
        "no-cann",
        f"CANN is not installed in {' or '.join(_USUAL_FOLDERS)}, and {_ROOT_VARIABLES[0]} is not set: "
        "install CANN, or source the set_env.sh of a copy that is elsewhere",
    )


def stubs_error(folder: Path) -> UnavailableError:
    return UnavailableError(
        "stub-libraries",
        f"the CANN libraries in {folder} are stubs, which are only for linking: install the driver and "
        "CANN's runtime, keep devlib out of LD_LIBRARY_PATH, and source set_env.sh in a new shell",
    )


def library_path() -> list[Path]:
    return [Path(part).absolute() for part in os.environ.get("LD_LIBRARY_PATH", "").split(":") if part]


def _named_install(variable: str, named: Path) -> Install:
    """A wrong value is an error, since another copy of CANN would give other numbers."""
    for root in (named, named / "latest", *(named / layout for layout in _LAYOUTS)):
        for install in _installs_at(root):
            return install
    for folder in Install(named, named).stub_folders:
        if _libraries_in(folder):
            raise stubs_error(folder)
    raise UnavailableError(
        "no-cann",
        f"{variable} is {named}, which has no lib64/{LIBRARIES[0]} or lib64/{LIBRARIES[1]}: "
        "source the set_env.sh of an installed CANN",
    )


def _installs_at(root: Path) -> Iterator[Install]:
    folders = (root / "lib64", root / _HOST_FOLDER / "lib64", root / "runtime/lib64")
    return (Install(root, folder) for folder in folders if _libraries_in(folder))


def _libraries_in(folder: Path) -> list[Path]:
    return [folder / name for name in LIBRARIES if os.path.isfile(folder / name)]


def _holds_stubs(folder: Path) -> bool:
    return bool(_STUB_FOLDERS.intersection(folder.parts[-3:]))  # as deep as devlib/linux/aarch64


def _setting(path: Path, key: str) -> str | None:
    """From a file of key=value lines. Packages differ in the case of their keys."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return None
    pairs = (line.partition("=") for line in lines)
    return (
        next((value.strip(' \t"') for name, _, value in pairs if name.strip().lower() == key), None) or None
    )
