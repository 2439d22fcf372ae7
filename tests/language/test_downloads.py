import hashlib

import pytest
from localhub import serve

from pronounlab.errors import InputError
from pronounlab.language.downloads import download


def test_a_download_is_checked_against_its_hash():
    digest = hashlib.sha256(b"content").hexdigest()
    with serve({"a/b": {"good.zip": b"content", "bad.zip": b"other"}}) as address:
        assert download(f"{address}/a/b/resolve/main/good.zip", digest, "") == b"content"
        with pytest.raises(InputError, match=r"not the pinned file\. Do this"):
            download(f"{address}/a/b/resolve/main/bad.zip", digest, "Do this")
        with pytest.raises(InputError, match=r"Could not download .* Do this"):
            download(f"{address}/a/b/resolve/main/none.zip", digest, "Do this")
