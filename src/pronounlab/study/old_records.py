"""Whether a record from before version 0.2 can be believed.

Until then `--touch` rewrote a record whatever had changed, and made one up where there was none. It left the results
alone, and they say which code, settings and model made them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pronounlab.errors import InputError
from pronounlab.files.artifacts import STAMPED, read_metadata
from pronounlab.files.records import CODE, SETTINGS, Step
from pronounlab.models.hub import Checkpoint, find_cached_commit


def can_be_believed(step: Step, record: Mapping[str, Any]) -> bool:
    """Return whether the record is a newer one, or else agrees with the results that it describes."""
    if "waived" in record:
        return True
    given = record["given"]
    try:
        if step.rule == "fetch_model":
            return _pin_agrees(step.output_files()[0], given[SETTINGS]["source"])
        stamps = (read_metadata(path) for path in step.output_files() if path.suffix in STAMPED)
        stamp = next((stamp for stamp in stamps if "fingerprint" in stamp), None)
        return stamp is None or _stamp_agrees(stamp, step, given)
    except InputError:
        return False


def _stamp_agrees(stamp: Mapping[str, Any], step: Step, given: Mapping[str, Any]) -> bool:
    """Under another fingerprint the record was rewritten, and nothing shows that the user's files were the same."""
    if stamp["fingerprint"] != given[CODE]["fingerprint"] or stamp.get("settings") != given[SETTINGS]:
        return False
    pin = step.input.get("checkpoint")
    if not isinstance(pin, Path) or not pin.exists():
        return True
    return bool(stamp.get("revision") == Checkpoint(**read_metadata(pin)).full_revision)


def _pin_agrees(pin: Path, source: Mapping[str, Any]) -> bool:
    """Return whether model.json has the model that the config asked for, `source`."""
    pinned, *bases = Checkpoint(**read_metadata(pin)).parts
    if dict(pinned.modules) != source.get("modules", {}) or bool(pinned.folder) != ("folder" in source):
        return False
    if not _is_revision(pinned, source.get("revision")):
        return False
    wanted_base = source.get("on")  # the revision of a folder, or a hub model's name and revision
    if wanted_base is None:
        return True
    if not bases:
        return False
    if isinstance(wanted_base, str):
        return bases[0].revision == wanted_base
    name, revision = wanted_base
    return bases[0].name == name and _is_revision(bases[0], revision)


def _is_revision(pinned: Checkpoint, wanted: str | None) -> bool:
    if wanted is None or pinned.revision.startswith(wanted):
        return True
    return not pinned.folder and find_cached_commit(pinned.name, wanted) == pinned.revision
