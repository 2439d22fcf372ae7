import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat

from pronounlab.settings.base import Count, Settings


# Neither message repeats the value, which may hold a secret. Settings are printed, logged and stored.
def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should start with http:// or https://, and usually ends in /v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("may hold no password or query. Put the key in the variable that `key_variable` names")
    return url


def _check_variable(name: str) -> str:
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError("should be the name of an environment variable, in capitals, and not the key itself")
    return name


class Endpoint(Settings):
    url: Annotated[str, AfterValidator(_check_url)] | None
    model: str | None
    key_variable: Annotated[str, AfterValidator(_check_variable)]
    parallel: Count
    retries: NonNegativeInt
    timeout: PositiveFloat
