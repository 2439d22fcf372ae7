"""Divide the disk: downloads, results and saved states come first, and shared recordings get a part of the rest."""

import heapq
from collections.abc import Sequence
from pathlib import Path

from pronounlab.experiments.costs import Work
from pronounlab.files.store import FOLDER, find_limit, nearest_existing, set_room

#: So many jobs are taken to hold a model at once on a cluster.
CLUSTER_JOBS = 64


def count_saved_states(works: Sequence[Work], at_once: int) -> float:
    """Return the most bytes that the jobs' training states take, if so many jobs run at once."""
    return sum(heapq.nlargest(at_once, [work.saved for work in works]))


def find_room(results: Path, works: Sequence[Work], download: float, at_once: int, limit: float | None) -> float:
    """Return the bytes that shared recordings may take, beside what these jobs will write and `download`.

    `results` is the study's folder, and `limit` is the profile's, if it sets one.
    """
    from huggingface_hub import constants

    folder = results.parent / FOLDER
    planned = 0.0
    if _share_a_disk(folder, results):
        planned += sum(work.stored for work in works) + count_saved_states(works, at_once)
    if _share_a_disk(folder, Path(constants.HF_HUB_CACHE)):
        planned += download
    return find_limit(folder, limit, planned)


def allot_room(results: Path, works: Sequence[Work], download: float, at_once: int, limit: float | None) -> None:
    """Hold the shared recordings to what `find_room` gives, if the jobs will make any."""
    if limit != 0 and any(work.shared for work in works):
        set_room(results.parent / FOLDER, find_room(results, works, download, at_once, limit))


def _share_a_disk(first: Path, second: Path) -> bool:
    return nearest_existing(first).stat().st_dev == nearest_existing(second).stat().st_dev
