"""Volumes as folders. With no mount namespace, a container finds them because its paths are rewritten."""

import re
from pathlib import Path

from airflow_spark_lifecycle.kube.client import Client
from airflow_spark_lifecycle.kube.resources import CONFIG_MAPS, SECRETS, Object, Resource, dig
from airflow_spark_lifecycle.sandbox.node import spark_image
from airflow_spark_lifecycle.sandbox.node.sources import Missing, field_value, read_data

_CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")


def rewrite_paths(text: str, places: dict[str, Path]) -> str:
    """Replace each whole path, or start of one, that `places` has. The longest match wins."""
    choices = "|".join(re.escape(path) for path in sorted(places, key=len, reverse=True))
    return re.sub(rf"(?:(?<=://)|(?<![\w./)}}-]))(?:{choices})(?![\w.-])", lambda found: str(places[found[0]]), text)


class Volumes:
    def __init__(self, client: Client, pod: Object, folder: Path, message_files: dict[str, Path]) -> None:
        self._client, self._folder, self._message_files = client, folder, message_files
        self._volumes: dict[str, Object] = {volume["name"]: volume for volume in pod["spec"].get("volumes") or ()}

    def places(self, container: Object) -> dict[str, Path]:
        """Where a container's paths really are."""
        mounts = {
            mount["mountPath"].rstrip("/"): self._location(mount["name"]) / mount.get("subPath", "")
            for mount in container.get("volumeMounts") or ()
            if mount["mountPath"].rstrip("/")
        }
        return {spark_image.HOME_IN_IMAGE: spark_image.home(), **mounts}

    async def mount(self, pod: Object) -> None:
        for name, volume in self._volumes.items():
            try:
                await self._fill(pod, volume)
            except (Missing, OSError) as error:
                raise Missing(f'MountVolume.SetUp failed for volume "{name}" : {error}') from error
        self.refresh(pod)

    def refresh(self, pod: Object) -> None:
        """Bring the downward API's files up to date."""
        for name, volume in self._volumes.items():
            for source in _sources(volume):
                for item in dig(source, "downwardAPI", "items") or ():
                    _write(self._location(name) / item["path"], field_value(pod, item).encode())

    def _location(self, name: str) -> Path:
        return Path(dig(self._volumes[name], "hostPath", "path") or self._folder / name)

    async def _fill(self, pod: Object, volume: Object) -> None:
        location = self._location(volume["name"])
        if host_path := volume.get("hostPath"):
            _prepare_host_path(location, host_path.get("type", ""))
            return
        if claim := dig(volume, "persistentVolumeClaim", "claimName"):
            await read_data(self._client, _CLAIMS, pod, {"name": claim})
        location.mkdir(parents=True, exist_ok=True)
        for source in _sources(volume):
            for field, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS)):
                if reference := source.get(field):
                    files = _chosen(await read_data(self._client, resource, pod, reference), reference)
                    for path, content in files.items():
                        _write(location / path, self._localized(pod, volume["name"], path, content))

    def _localized(self, pod: Object, volume: str, path: str, content: bytes) -> bytes:
        for container in pod["spec"]["containers"]:
            if any(mount["name"] == volume for mount in container.get("volumeMounts") or ()):
                if Path(path).name == "spark.properties":
                    # Every driver has a local master here, with which Spark refuses a key in a file.
                    text = re.sub(r"(?m)^spark\.authenticate\.secret\.file=.*\n", "", content.decode(errors="replace"))
                    return rewrite_paths(text, self.places(container)).encode()
                if path.endswith(".py"):  # So that a job's result doesn't go to the machine's own /dev.
                    place = {container["terminationMessagePath"]: self._message_files[container["name"]]}
                    text = rewrite_paths(content.decode(errors="surrogateescape"), place)
                    return text.encode(errors="surrogateescape")
        return content


def _sources(volume: Object) -> list[Object]:
    if volume["name"].startswith("kube-api-access-"):
        return []  # A client looks for its token at a fixed path, where the node can't put it.
    return dig(volume, "projected", "sources") or [volume]


def _chosen(data: dict[str, bytes], reference: Object) -> dict[str, bytes]:
    items = reference.get("items") or [{"key": key, "path": key} for key in data]
    for item in items:
        if item["key"] not in data and not reference.get("optional"):
            raise Missing(f"references non-existent key: {item['key']}")
    return {item["path"]: data[item["key"]] for item in items if item["key"] in data}


def _prepare_host_path(path: Path, kind: str) -> None:
    if kind == "DirectoryOrCreate":
        path.mkdir(parents=True, exist_ok=True)
    elif kind == "FileOrCreate" and not path.exists():
        path.touch()
    elif kind and not path.exists():
        raise Missing(f"hostPath type check failed: {path} is not a {kind.lower()}")


def _write(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"..{path.name}")
    draft.write_bytes(content)
    draft.chmod(0o755)
    draft.replace(path)
