"""Take a machine's paths and a server's address out of settings, and check that no exported file still has one."""

import os
import re
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow.parquet as pq

from pronounlab.errors import InputError
from pronounlab.files.anonymous import without_folders
from pronounlab.locations import PROJECT

#: Stands in the place of an endpoint's address. No host has a name that ends in .invalid.
NO_ENDPOINT = "https://endpoint.invalid/v1"
#: A shorter key or host name would be found in any file by chance.
SHORTEST_SECRET = 8
EMBEDDED_IMAGE = re.compile(rb"base64,[\w+/=]+")


class Anonymiser:
    """Replaces the same path in the same way wherever it stands, so that the records still agree with the settings."""

    def __init__(self) -> None:
        #: What stands for each path that leads out of the project.
        self.replacements: dict[str, str] = {}

    def clean(self, value: Any) -> Any:
        """Return a copy of a JSON value, with ./name for each path out of the project, and no endpoint's address."""
        if isinstance(value, list):
            return [self.clean(item) for item in value]
        if isinstance(value, dict):
            cleaned = {key: self.clean(item) for key, item in value.items()}
            is_endpoint = "key_variable" in cleaned and cleaned.get("url")
            return cleaned | {"url": NO_ENDPOINT} if is_endpoint else cleaned
        if isinstance(value, str) and (without_folders(value) != value or value.startswith("../")):
            return self._replace(value)
        return value

    def _replace(self, path: str) -> str:
        """Two files of one name, from different folders, become ./name and ./2/name."""
        if path not in self.replacements:
            name = Path(path).name
            namesakes = [other for other in self.replacements if Path(other).name == name]
            self.replacements[path] = f"./{len(namesakes) + 1}/{name}" if namesakes else f"./{name}"
        return self.replacements[path]

    def list_secrets(self, endpoint: dict[str, Any]) -> dict[str, str]:
        """Return the texts that no exported file may hold, each with what it is. `endpoint` is the config's."""
        folders = [Path.cwd(), Path.home(), PROJECT, *(Path(path).expanduser().parent for path in self.replacements)]
        secrets = {
            f"{folder}/": f"the path {folder}" for folder in folders if folder.is_absolute() and folder != folder.parent
        }
        words = {
            socket.gethostname(): "this machine's name",
            os.environ.get("HF_TOKEN", ""): "the key in HF_TOKEN",
            os.environ.get(endpoint["key_variable"], ""): f"the key in {endpoint['key_variable']}",
        }
        if endpoint["url"] not in (None, NO_ENDPOINT):
            words[urlsplit(endpoint["url"]).netloc] = "the endpoint's address"
        return secrets | {word: what for word, what in words.items() if len(word) >= SHORTEST_SECRET}


def check_for_secrets(path: Path, name: str, secrets: dict[str, str]) -> None:
    """Refuse a file, which the archive would call `name`, if it holds one of the secrets."""
    content = path.read_bytes()
    if path.suffix == ".html":
        content = EMBEDDED_IMAGE.sub(b"", content)
    if path.suffix == ".parquet":  # whose cells are compressed
        content += repr(pq.read_table(path).to_pydict()).encode()
    for secret, what in secrets.items():
        if secret.encode() in content:
            raise InputError(
                f"{name} holds {what}, so nothing was exported. "
                "Take it out of the setting or the file that it comes from, and run the study again."
            )
