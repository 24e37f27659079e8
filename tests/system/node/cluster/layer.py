"""Write container images without a container engine, in the layout that `docker save` uses."""

import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
from pathlib import Path, PurePosixPath


class Layer:
    """A file system, written straight into a tar file."""

    def __init__(self, path):
        self._tar = tarfile.TarFile(path, "w", copybufsize=1 << 20)
        self._names = {PurePosixPath("/")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tar.close()

    def folder(self, name, mode=0o755):
        self._add(name, type=tarfile.DIRTYPE, mode=mode)

    def link(self, name, target):
        self._add(name, type=tarfile.SYMTYPE, linkname=str(target))

    def text(self, name, text, mode=0o644):
        self._add(name, io.BytesIO(text.encode()), size=len(text.encode()), mode=mode)

    def copy(self, source, name=None):
        """Copy a file or a tree from this machine. Links are followed, and those that lead nowhere are left out."""
        name = PurePosixPath(name or source)
        if source.is_dir():
            for child in sorted(source.iterdir()):
                self.copy(child, name / child.name)
        elif source.is_file():
            status = source.stat()
            mode = 0o755 if status.st_mode & 0o100 else 0o644
            with source.open("rb") as content:
                # Python's compiled files only count while their source keeps its time.
                self._add(name, content, size=status.st_size, mode=mode, mtime=int(status.st_mtime))

    def copy_libraries_of(self, binaries):
        # ldd fails for optional parts whose libraries are not installed, and still lists the rest.
        listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
        for library in sorted(set(re.findall(r"(/\S+) \(0x", listing))):
            self.copy(Path(library))

    def _add(self, name, content=None, **fields):
        name = PurePosixPath(name)
        if name in self._names:
            return
        self._names.add(name)
        self.folder(name.parent)
        self._tar.addfile(_entry(name, fields), content)


def _entry(name, fields):
    entry = tarfile.TarInfo(str(name.relative_to("/")))
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


def describe_images(folder, layers, settings_by_tag):
    """Make `folder`, which holds the named layers, an archive of images that differ only in their settings."""
    digests = []
    for layer in layers:
        with (folder / layer).open("rb") as content:
            digests.append(f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}")
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    common = {"os": "linux", "architecture": architecture, "rootfs": {"type": "layers", "diff_ids": digests}}
    manifest = []
    for number, (tag, settings) in enumerate(settings_by_tag.items()):
        (folder / f"{number}.json").write_text(json.dumps({**common, "config": settings}))
        manifest.append({"RepoTags": [tag], "Config": f"{number}.json", "Layers": layers})
    (folder / "manifest.json").write_text(json.dumps(manifest))
