import shutil

import pytest

from pronounlab.errors import InputError
from pronounlab.model.hub import count_layers, describe_folder


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders / "llama", tmp_path / "copy")


def test_a_folders_revision_follows_its_chat_template(folder):
    before = describe_folder("mine", str(folder))
    (folder / "notes.md").write_text("not read")
    assert describe_folder("mine", str(folder)) == before
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert describe_folder("mine", str(folder)) != before


@pytest.mark.parametrize("content", ["", "[1]", '{"model_type": "llama"}'])
def test_a_broken_config_is_named(folder, content):
    (folder / "config.json").write_text(content)
    with pytest.raises(InputError, match=r"no usable .*config\.json"):
        count_layers("mine", folder, None)
