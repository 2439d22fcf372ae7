"""The jobs of the smoke study, and the comparison of their results."""

from collections import Counter

import numpy as np
import pandas as pd

from pronounlab.files.artifacts import read_arrays, read_frame


def count_with_followers(steps, is_stale):
    """Count by rule the stale jobs, and all that read what one of them makes. Each step comes after its inputs'."""
    counts = Counter()
    remade = set()
    for step in steps:
        inputs = [path for entry in step.input.values() for path in (entry if isinstance(entry, list) else [entry])]
        if is_stale(step) or remade.intersection(inputs):
            counts[step.rule] += 1
            remade.update(step.output_files())
    return counts


def assert_same_results(project, smoke, steps, tolerance=0.0):
    """The project has made these steps' outputs again, and they are the smoke study's."""
    for step in steps:
        for path in step.output_files():
            ours = project.folder / path
            expected = smoke.folder / path
            assert ours.stat().st_mtime > expected.stat().st_mtime or ours.is_dir()
            if path.suffix == ".parquet":
                assert_same_frame(read_frame(ours), read_frame(expected), str(path), tolerance)
            elif path.suffix == ".csv":
                assert_same_frame(pd.read_csv(ours), pd.read_csv(expected), str(path), tolerance)
            elif path.name == "statistics.safetensors":
                arrays = read_arrays(ours)
                for name, array in read_arrays(expected).items():
                    np.testing.assert_allclose(arrays[name], array, rtol=tolerance, atol=tolerance, err_msg=name)


def in_radians(frame):
    """Rounding moves an angle in radians about as far as it moves a basis, and one in degrees 57 times as far."""
    angles = frame.filter(like="angle")
    return frame.assign(**np.radians(angles))


def assert_same_frame(ours, expected, name, tolerance=0.0):
    if tolerance:
        # Ratios of two figures near zero magnify rounding. So does the overlap's interval, 13 times with two seeds.
        stable = "^(?!built|share_(com|low|high)|share$|.*excess_(low|high))"
        ours = in_radians(ours.filter(regex=stable))
        expected = in_radians(expected.filter(regex=stable))
        # pandas 2 stores a column of missing text without a type.
        empty = ours.columns[ours.isna().all() & expected.isna().all()]
        ours = ours.drop(columns=empty)
        expected = expected.drop(columns=empty)
    pd.testing.assert_frame_equal(ours, expected, check_dtype=False, rtol=tolerance, atol=tolerance, obj=name)
