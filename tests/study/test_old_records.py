"""Records as `--touch` left them before version 0.2, when it accepted every change."""

import pandas as pd
import pytest

from pronounlab.files.artifacts import write_frame, write_json
from pronounlab.files.records import CODE, SETTINGS, Step
from pronounlab.models.hub import Checkpoint
from pronounlab.study.old_records import can_be_believed

COMMIT = "a" * 40
LOCAL = Checkpoint("mine", "local-1", "folder", "1")
HUB = Checkpoint("someone/model", COMMIT)


def step_of(rule, root, input, output):
    unused = {"function": "", "wildcards": {}, "fingerprint": "", "settings": {}, "loading": {}, "sources": {}}
    return Step(rule=rule, input=input, output=output, root=root, **unused)


@pytest.mark.parametrize(
    ("stamped", "believed"),
    [({}, True), ({"settings": {"rows": 9}}, False), ({"fingerprint": "older"}, False), ({"revision": "other"}, False)],
)
def test_a_record_must_agree_with_its_result(tmp_path, stamped, believed):
    write_json(HUB._asdict(), tmp_path / "model.json")
    stamp = {"fingerprint": "old", "settings": {"rows": 90}, "revision": COMMIT} | stamped
    write_frame(pd.DataFrame({"n": [1]}), tmp_path / "table.parquet", stamp)
    step = step_of("r", tmp_path, {"checkpoint": tmp_path / "model.json"}, {"table": tmp_path / "table.parquet"})
    record = {"given": {CODE: {"fingerprint": "old"}, SETTINGS: {"rows": 90}}}
    assert can_be_believed(step, record) == believed


@pytest.mark.parametrize(
    ("pinned", "source", "believed"),
    [
        (LOCAL, {"folder": "folder", "revision": "local-1"}, True),
        (LOCAL, {"folder": "folder", "revision": "local-2"}, False),
        (LOCAL, {}, False),
        (HUB, {}, True),
        (HUB, {"revision": COMMIT[:8]}, True),
        (HUB, {"revision": "step1000"}, False),
        (HUB, {"modules": {"blocks": "h"}}, False),
        (LOCAL._replace(base=HUB._asdict()), {"folder": "f", "on": ["someone/model", None]}, True),
        (LOCAL._replace(base=HUB._asdict()), {"folder": "f", "on": ["someone/other", None]}, False),
        (LOCAL._replace(base=LOCAL._asdict()), {"folder": "f", "on": "local-2"}, False),
    ],
)
def test_a_pin_must_be_of_the_model_that_was_asked_for(tmp_path, pinned, source, believed):
    write_json(pinned._asdict(), tmp_path / "model.json")
    step = step_of("fetch_model", tmp_path, {}, {"record": tmp_path / "model.json"})
    assert can_be_believed(step, {"given": {SETTINGS: {"source": source}}}) == believed
