"""An environment with only the libraries that pyproject.toml declares, linked from this one and not installed again."""

import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from pronounlab.locations import PROJECT


def declared_distributions():
    """Follow the package's requirements, and theirs, as pip would."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    pending = [Requirement(line) for line in project["dependencies"]]
    followed = set()
    distributions = {}
    while pending:
        requirement = pending.pop()
        installed = distribution(requirement.name)
        assert requirement.specifier.contains(installed.version, prereleases=True), requirement
        distributions[installed.name] = installed
        for extra in ["", *requirement.extras]:
            if (installed.name, extra) in followed:
                continue
            followed.add((installed.name, extra))
            for needed in map(Requirement, installed.requires or []):
                if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                    pending.append(needed)
    return distributions.values()


def make_environment(folder):
    """Return its Python."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for installed in declared_distributions():
        top_level = {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
        for name in top_level:
            if not (site / name).exists():
                (site / name).symlink_to(installed.locate_file(name))
    return folder / "bin" / "python"
