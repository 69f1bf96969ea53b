"""Install packages from conda-forge with py-rattler. This runs as a process of its own, which Ctrl-C ends at once.

usage: python conda.py FOLDER CACHE SPECIFICATION...

A specification that starts with `+` names one build, which is installed without what it depends on.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any, Dict, List

import rattler
import yaml

_CONDARCS = "/etc/conda/.condarc /etc/conda/condarc ~/.config/conda/.condarc ~/.conda/.condarc ~/.condarc ~/.mambarc"


def condas_settings() -> Dict[str, Any]:
    settings: Dict[str, Any] = {}
    files = [Path(name).expanduser() for name in _CONDARCS.split() + [os.environ.get("CONDARC", "")]]
    for file in filter(os.path.isfile, files):
        with file.open("rb") as stream:
            settings.update(yaml.safe_load(stream) or {})
    return settings


def channel(settings: Dict[str, Any]) -> str:
    """Return conda-forge's address, or that of the mirror which conda's settings name."""
    listed = [each.rstrip("/") for each in settings.get("channels") or [] if "://" in each]
    listed += (settings.get("mirrored_channels") or {}).get("conda-forge", [])
    custom = (settings.get("custom_channels") or {}).get("conda-forge")
    bases = [os.environ.get("CONDA_CHANNEL_ALIAS"), custom]
    bases += [each.rpartition("/")[0] for each in listed if each.endswith("/conda-forge")] + [
        settings.get("channel_alias")
    ]
    return next((f"{os.path.expandvars(base).rstrip('/')}/conda-forge" for base in bases if base), "conda-forge")


def configuration(settings: Dict[str, Any]) -> Any:
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https") and proxy:
            os.environ.setdefault(f"{scheme}_proxy", proxy)
    bundle = os.environ.get("CONDA_SSL_VERIFY") or os.environ.get("REQUESTS_CA_BUNDLE") or settings.get("ssl_verify")
    if os.path.isfile(str(bundle)):
        os.environ.setdefault("SSL_CERT_FILE", str(bundle))
    return rattler.Config.load_from_default_locations("pixi")


async def solve(specifications: List[str], cache: Path, source: str, config: Any) -> List[Any]:
    gateway = rattler.Gateway.from_config(config, cache_dir=cache / "repodata")
    machine = [each for each in rattler.VirtualPackage.detect() if each.into_generic().name.normalized != "__cuda"]
    solved = [each for each in specifications if each[0] != "+"]
    records = await rattler.solve([source], solved, gateway, virtual_packages=machine)
    for build in [each[1:] for each in specifications if each[0] == "+"]:
        found = sum(await gateway.query([source], [rattler.Subdir.current()], [build], recursive=False), [])
        if not found:
            raise LookupError(f"the channel has no {build}")
        records.append(found[0])
    return records


async def install(folder: Path, cache: Path, specifications: List[str]) -> None:
    settings = condas_settings()
    config = configuration(settings)
    records = await solve(specifications, cache, channel(settings), config)
    megabytes = sum(record.size or 0 for record in records) >> 20
    print(
        f"    {len(records)} packages, {megabytes} MB to download unless they are cached", file=sys.stderr, flush=True
    )
    shown = sys.stderr.isatty()
    await rattler.install(
        records, folder, cache / "packages", execute_link_scripts=False, show_progress=shown, config=config
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except BaseException as error:
        print(str(error) or type(error).__name__, flush=True)
        os._exit(1)  # rattler's threads would go on writing
    os._exit(0)
