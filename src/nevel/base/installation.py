"""How this copy of nevel was installed, and the commands that install it again."""

import json
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit
from urllib.request import url2pathname

PACKAGE = Path(__file__).parents[1]
PLACEHOLDER = PACKAGE / "placeholder"
"""The source of the empty distribution `nnabla`. It lies in the package, so every user has it."""


def pip(*arguments: object) -> str:
    """A command line for the pip of this very Python."""
    words = [sys.executable, "-m", "pip", *map(str, arguments)]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def is_placeholder(distribution: metadata.Distribution) -> bool:
    return distribution.version.endswith("+nevel")


def repair_commands(foreign: Path) -> list[str]:
    """Uninstalling the owner of `foreign` takes our files of the same names with it."""
    site = next(each.parent for each in foreign.parents if each.name in ("nnabla", "nnabla_ext"))
    owners = {
        each.name
        for each in metadata.distributions(path=[str(site)])
        if not is_placeholder(each) and each.name != "nevel" and _fills_our_folders(each)
    }
    removal = pip("uninstall", "--yes", *sorted(owners)) if owners else _by_hand(foreign)
    return [removal, reinstall_command(), pip("install", PLACEHOLDER)]


def _by_hand(foreign: Path) -> str:
    return f"# pip did not install them: move the compiled files out of {foreign.parent}"


def _fills_our_folders(distribution: metadata.Distribution) -> bool:
    return any(file.parts[0] in ("nnabla", "nnabla_ext") for file in distribution.files or ())


def reinstall_command() -> str:
    return pip("install", "--force-reinstall", "--no-deps", *source())


def requirement(extra: str) -> str:
    """A line of a requirements file that gets this copy. A registry's `nevel` would be another."""
    place = source()[-1]
    if place.startswith("nevel=="):
        return place.replace("==", f"[{extra}]==")
    return f"nevel[{extra}] @ {place if '://' in place else Path(place).as_uri()}"


def source() -> list[str]:
    """What pip was given, from the record that it keeps of a folder, file or repository."""
    try:
        record = json.loads(metadata.distribution("nevel").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return ["--editable", str(PACKAGE.parents[1])]  # it runs from a clone
    if not record:
        return [f"nevel=={metadata.version('nevel')}"]
    if repository := record.get("vcs_info"):
        return [f"{repository['vcs']}+{record['url']}@{repository['commit_id']}"]
    url = urlsplit(record["url"])
    server = "" if url.netloc in ("", "localhost") else f"//{url.netloc}"  # of a shared folder
    place = url2pathname(server + url.path) if url.scheme == "file" else urlunsplit(url)
    return ["--editable", place] if record.get("dir_info", {}).get("editable") else [place]
