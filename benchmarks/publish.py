"""Puts a run's figures into README.md. Each part has a block of the page, so one can be measured again by itself."""

import re
from collections import defaultdict
from pathlib import Path

from benchmarks import table

PAGE = Path(__file__).with_name("README.md")


def publish(results):
    blocks = {name: table.markdown(name, results[name]) for name in table.PARTS if name in results}
    page = PAGE.read_text()
    settings = _published_settings(page) | {name: results["settings"][name] for name in blocks}
    for name, text in {**blocks, "setting": _grouped(settings)}.items():
        place = _block(name).search(page)
        page = f"{page[: place.start()]}{text}\n{page[place.end() :]}"
    PAGE.write_text(page)
    if "waiting" in results:
        from benchmarks import plot  # Only this part needs matplotlib.

        plot.save(results["waiting"]["trials"], PAGE.with_name("waiting.svg"))


def _published_settings(page):
    """The machine and the versions, by part."""
    lines = (line.partition(": ") for line in _block("setting").search(page)[0].splitlines())
    return {name: setting for names, _, setting in lines for name in re.findall(r"`(\w+)`", names)}


def _grouped(settings):
    parts = defaultdict(list)
    for name, setting in settings.items():
        parts[setting].append(f"`{name}`")
    return "\n".join(f"- {', '.join(names)}: {setting}" for setting, names in parts.items())


def _block(name):
    return re.compile(rf"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.DOTALL)
