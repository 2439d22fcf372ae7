"""The failures of the Hugging Face hub, as messages with a remedy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from pronounlab.errors import InputError, brief


class Gated(InputError):
    """The model exists, and the user or their token has yet to be given access."""


class Unreachable(InputError):
    """The hub does not answer."""


@contextmanager
def explained(name: str, revision: str | None) -> Iterator[None]:
    """Turn whatever a request for the model `name` raises into an InputError."""
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise InputError(f"The model {name} is neither a folder nor a hub id such as `owner/name`.") from None
    except errors.GatedRepoError:
        raise Gated(f"The model {name} is gated. To use it, {_how_to_get_access(name)}.") from None
    except errors.RevisionNotFoundError:
        raise InputError(f"The model {name} has no revision {revision}. See {_page(name)}/commits.") from None
    except (errors.HfHubHTTPError, errors.EntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        raise _explain_response(name, response) from None
    except connection_errors() as error:
        raise _unreachable(name, f" ({brief(error).rstrip('.')}). Check HTTPS_PROXY and the network") from None
    except OSError as error:
        raise InputError(
            f"The model {name} cannot be stored in the cache: {brief(error)} Check the space and rights in HF_HOME."
        ) from None


def connection_errors() -> type[Exception]:
    """Return the class of the errors, such as a proxy's, that huggingface_hub lets through from its HTTP library.

    Which library that is depends on its version.
    """
    from huggingface_hub import errors

    base_class = next(base for base in errors.HfHubHTTPError.__mro__ if base.__name__ == "HTTPError")
    library = sys.modules[base_class.__module__]
    error_class: type[Exception] = library.HTTPError
    return error_class


def _explain_response(name: str, response: Any) -> InputError:
    """Return the error for the hub's HTTP response, which is None if the hub gave none."""
    if response is None:
        return _unreachable(name, "")
    status = response.status_code
    # Unlike a proxy or a firewall, the hub says why it forbids.
    hub_message = response.headers.get("X-Error-Message", "")
    if status == HTTPStatus.FORBIDDEN and "token" in hub_message.lower():
        return Gated(
            f"The model {name} is closed to your token. The hub says: {hub_message.rstrip('.')}. "
            "Change the token at https://huggingface.co/settings/tokens, or run `hf auth login` with another."
        )
    if status == HTTPStatus.UNAUTHORIZED and "credentials" in hub_message.lower():
        return InputError(f"The hub refuses your token for the model {name}. Renew HF_TOKEN, or run `hf auth login`.")
    if status == HTTPStatus.FORBIDDEN and not hub_message:
        return _unreachable(name, " (403, as from a proxy or a firewall). Check HTTPS_PROXY and HF_ENDPOINT")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return InputError(
            f"The model {name} does not exist, or you have no access to it. "
            f"Check the spelling; if it is gated or private, {_how_to_get_access(name)}."
        )
    return _unreachable(name, f" (the answer was {status} {response.reason_phrase})")


def _unreachable(name: str, cause: str) -> Unreachable:
    return Unreachable(
        f"The model {name} is not in the local cache, and the hub cannot be reached{cause}. "
        f"Run `hf download {name}` where it can, or name a local folder."
    )


def _how_to_get_access(name: str) -> str:
    return f"accept its terms at {_page(name)} and run `hf auth login`"


def _page(name: str) -> str:
    return f"https://huggingface.co/{name}"
