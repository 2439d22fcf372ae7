import json
import shutil

import pytest

from pronounlab.errors import InputError
from pronounlab.models.hub import Checkpoint, read_shape


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders / "llama", tmp_path / "copy")


def test_a_folders_revision_follows_its_chat_template(folder):
    before = Checkpoint.of_folder("mine", str(folder))
    (folder / "notes.md").write_text("not read")
    assert Checkpoint.of_folder("mine", str(folder)) == before
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert Checkpoint.of_folder("mine", str(folder)) != before


@pytest.mark.parametrize("content", ["", "[1]", '{"model_type": "llama"}'])
def test_a_broken_config_is_named(folder, content):
    (folder / "config.json").write_text(content)
    with pytest.raises(InputError, match=r"no usable .*config\.json|config\.json gives no number of layers"):
        read_shape("mine", folder, None)


def test_the_shape_is_read_from_the_config(folders, family, model):
    shape = read_shape(family, folders / family, None)
    assert (shape.layers, shape.width) == (model.layers, model.width)
    counted = sum(x.numel() for name, x in model.network.named_parameters() if "wpe" not in name)
    assert shape.parameters == pytest.approx(counted, rel=0.03)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "roberta"}, "'roberta', which has an encoder"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "'t5', which has an encoder"),
        ({"model_type": "gemma3_text", "use_bidirectional_attention": True}, "has an encoder"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        read_shape("mine", tmp_path, None)
