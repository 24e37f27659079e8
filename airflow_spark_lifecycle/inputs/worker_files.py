"""Reads the files and packages on the Airflow worker that travel with a job."""

import glob
import io
import json
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from airflow_spark_lifecycle.errors import ManifestError

MAX_BYTES = 1024 * 1024
"""What Kubernetes allows the values of one Secret to add up to."""

# No source code shrinks this much, so a larger folder is refused without being read.
_MAX_UNZIPPED_BYTES = 32 * MAX_BYTES
_BYTECODE = "__pycache__"
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
# Many folders may link to a shared one. Folders that link to each other multiply far beyond this.
_MAX_COPIES = 100
SHIPPED_FILES_DIR = "/opt/spark/shipped"
NO_RESOURCE = "spark-internal"
"""What Spark takes as the application when the main class is on the class path already."""


class FileCollector:
    """Collects the content of files by their names. A relative path starts at `base`."""

    def __init__(self, base: Path, files: dict[str, bytes]) -> None:
        self.files = files
        self._base = base
        self._given = set(files)
        self._bytes_read = 0

    def add(self, setting: str, reference: str, *, zips_packages: bool = False) -> list[str]:
        """Read the files that a path or a glob matches. Returns the names to use in its place."""
        location, mark, alias = reference.partition("#")
        if not is_on_worker(reference) or location in self._given:
            return [reference]
        paths = self.matches(location) or [path_of(location, self._base)]
        return [f"{self._add_file(setting, path, zips_packages)}{mark}{alias}" for path in paths]

    def matches(self, reference: str) -> list[Path]:
        location = reference.partition("#")[0]
        if os.path.exists(path := path_of(location, self._base)):
            return [path]
        found = sorted(glob.glob(str(path_of(location, Path())), root_dir=self._base))
        return [self._base / each for each in found if Path(each).name != _BYTECODE]

    def _add_file(self, setting: str, path: Path, zips_packages: bool) -> str:
        if zips_packages and os.path.isdir(path):
            path = Path(os.path.abspath(path))
            name, content = f"{path.name}.zip", _zipped(setting, path)
        else:
            name, content = path.name, read_bytes(setting, path)
            _check_name(setting, path)
        if name not in self.files:
            self._bytes_read += len(content)
        if self._bytes_read > MAX_BYTES:
            raise _too_large(setting, path)
        if self.files.setdefault(name, content) != content:
            raise ManifestError(f"{setting}: two different files are called {name!r}, and Spark needs them apart.")
        return name


def is_sql(setting: str, reference: str) -> bool:
    if not reference.lower().endswith(".sql"):
        return False
    if not is_on_worker(reference):
        raise ManifestError(f"{setting}: a SQL file is rendered on the worker, so give its path there, and no URI.")
    return True


def path_of(reference: str, base: Path) -> Path:
    return base / (unquote(urlsplit(reference).path) if reference.startswith("file:") else reference)


def read_bytes(setting: str, path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ManifestError(
                f"{setting}: {str(path)!r} is not a file on the worker. For a file in the image, write local:///path."
            )
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(setting, path)
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(setting, path, error) from error


def _zipped(setting: str, package: Path) -> bytes:
    # The same files always give the same bytes: every entry has the format's earliest date.
    if not package.name.isidentifier():
        raise ManifestError(f"{setting}: Python can't import a package called {package.name!r}. Give its own folder.")
    buffer, sizes, copies = io.BytesIO(), Counter[Path](), Counter[Path]()
    try:
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in _contents(package):
                _check_name(setting, path)
                if path.is_dir():
                    _check_folder(setting, package, path, copies)
                # Python finds a package with no __init__.py only if its folder has an entry.
                entry = zipfile.ZipInfo(path.relative_to(package.parent).as_posix() + "/" * path.is_dir())
                entry.external_attr = (0o40755 if entry.is_dir() else 0o100644) << 16
                sizes[package.joinpath(*path.relative_to(package).parts[:1])] += path.stat().st_size
                if sizes.total() > _MAX_UNZIPPED_BYTES or buffer.tell() > MAX_BYTES:
                    raise _too_large(setting, sizes.most_common(1)[0][0])
                archive.writestr(entry, b"" if entry.is_dir() else path.read_bytes(), zipfile.ZIP_DEFLATED)
            if not any(name.endswith(".py") for name in archive.namelist()):
                raise ManifestError(f"{setting}: the folder {str(package)!r} has no Python file.")
    except OSError as error:
        raise _unreadable(setting, Path(error.filename or package), error) from error
    return buffer.getvalue()


def _contents(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The folder and all that is in it, except hidden files and bytecode. Links are followed, but not in a circle."""
    if (real := folder.resolve()) in parents:
        return
    yield folder
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == _BYTECODE:
            continue
        if path.is_dir():
            yield from _contents(path, parents | {real})
        elif path.is_file():
            yield path


def _check_name(setting: str, path: Path) -> None:
    try:
        path.name.encode()
    except UnicodeEncodeError:
        raise ManifestError(f"{setting}: the name of {str(path)!r} is not UTF-8. Rename it.") from None


def _check_folder(setting: str, package: Path, folder: Path, copies: Counter[Path]) -> None:
    if any((folder / marker).exists() for marker in _ENVIRONMENT_MARKERS):
        raise ManifestError(
            f"{setting}: {str(folder)!r} is a virtual environment, which can't be shipped in a package. "
            "Move it out, and install what the job needs in the image."
        )
    copies[real := folder.resolve()] += 1
    if copies[real] > _MAX_COPIES:
        raise ManifestError(
            f"{setting}: the links in {str(package)!r} lead to {str(real)!r} more than {_MAX_COPIES} times, "
            "and each would ship a copy. Remove the links between its folders."
        )


def _unreadable(setting: str, path: Path, error: OSError) -> ManifestError:
    return ManifestError(f"{setting}: {str(path)!r} can't be read: {error.strerror}.")


def _too_large(setting: str, path: Path) -> ManifestError:
    return ManifestError(
        f"{setting}: with {str(path)!r} the job's files pass the {MAX_BYTES:,} bytes that Kubernetes allows. "
        "Put large files in the image and write local:///path, or in object storage and give a URI such as "
        "s3a://bucket/package.zip."
    )


def is_on_worker(reference: str) -> bool:
    """Whether spark-submit would look for this file on its own machine."""
    return reference.startswith("file:") or not re.match(r"[A-Za-z][-+.A-Za-z0-9]*:", reference)


def read_text(setting: str, path: Path) -> str:
    content = read_bytes(setting, path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise ManifestError(f"{setting}: {str(path)!r} is not UTF-8, at byte {error.start}.") from None
