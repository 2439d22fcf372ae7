import pandas as pd

from pronounlab.files.reading import parse_table
from pronounlab.files.tables import combine, read_csv, to_csv


def test_parts_are_labelled_and_keep_their_types(tmp_path):
    parts = [pd.DataFrame({"layer": [1], "dimensions": [1234567]}), pd.DataFrame({"layer": [2]})]
    text = to_csv(combine(parts, [{"condition": "main", "model": "NA", "seed": 0}, {"model": "007", "condition": "b"}]))
    assert text == "model,condition,layer,dimensions\nNA,main,1,1234567\n007,b,2,\n"
    (tmp_path / "t.csv").write_text(text)
    assert read_csv(tmp_path / "t.csv").model.tolist() == ["NA", "007"]


def test_formulas_stay_text_and_come_back_as_they_were():
    frame = pd.DataFrame({"=a": ["=1+1", "@x", "-5", "- so"], "b": [-1.5, 0, 1, 2]})
    assert to_csv(frame).splitlines() == ["'=a,b", "'=1+1,-1.5", "'@x,0", "-5,1", "'- so,2"]
    assert parse_table(to_csv(frame).encode(), "t", {"b": ()})["=a"].tolist() == frame["=a"].tolist()
