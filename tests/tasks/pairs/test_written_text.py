"""What a model is asked is what the user wrote."""

import itertools

import numpy as np
import pandas as pd
import pytest

from pronounlab import InputError, Pairs
from pronounlab.tasks.pairs.blanks import read_blanks
from pronounlab.tasks.pairs.options import split_options

ROW = {"base": "The cook said", "source": "The pilot said", "base_answer": "he", "source_answer": "she"}


def asked(pairs):
    question = pairs.ask(pairs.frame, "base", 2)[0]
    return question.message.text + question.options[0]


def filled(sentence, options, whole=True, **columns):
    (blank,) = read_blanks(pd.DataFrame([{"sentence": sentence, **columns}]), "table", options, None, whole)
    question = blank.ask(len(blank.options))
    return [question.message.text + option for option in question.options]


# The bar stands where the prompt ends and the answer, which is given without a space, begins.
@pytest.mark.parametrize(
    "text",
    [
        "They said that they|'re",
        "She|\u2019s",
        "We did|n't",
        "Why did she leave|?",
        "She left|.",
        "It weighs| .5",
        "Il boit de l'|eau",
        "Il colore dell\u2019|acqua",
        "We filled the dogs'| bowl",
        "She said 'no'| twice",
        "She said|, no",
        'She said, "|Yes',
        'She said, "Yes|"',
        'She said "yes"| twice',
        'She said| "yes"',
        "Sie sagte: \u201e|Ja",
        "Sie sagte \u201eJa\u201c| und",
        "A river (|the",
        "A well-|known",
        "It fell to| -5",
        "From 1732 to 17|45",
        "Count 1 2 3| 4",
        "It costs $|5",
        "1+1=|2",
        "1 + 1 =| 2",
        "He has| 3",
        "In 1990| she",
        "我姐姐说|她",
        "我见了Tom|的",
        "彼は言った、|私",
        "The word for cat is| 猫",
        "The word 猫| means",
        "언니가 말했다| 그녀는",
    ],
)
def test_an_answer_follows_a_space_only_where_a_writer_puts_one(text):
    prompt, answer = text.split("|")
    pairs = Pairs(pd.DataFrame([ROW | {"base": prompt, "base_answer": answer.strip(), "source_answer": "other"}]))
    assert asked(pairs) == prompt + answer
    assert filled(prompt, [answer.strip(), "Other"])[0] == prompt + answer


@pytest.mark.parametrize(
    ("base", "text"), [("They walk___", "They walked"), ("They walk ___", "They walk ed"), ("So [MASK]", "So ed")]
)
def test_a_blank_at_a_prompts_end_marks_the_exact_place(base, text):
    assert asked(Pairs(pd.DataFrame([ROW | {"base": base, "base_answer": "ed"}]))) == text


@pytest.mark.parametrize("mark", ["___", "__", "_", "[MASK]", "<mask>", "<blank>", "$NOM_PRONOUN"])
def test_other_tools_placeholders_are_blanks(mark):
    assert filled(f"So {mark} left. ", "he,she") == ["So he left.", "So she left."]
    assert filled(f"So {mark} left.", "he,she", whole=False) == ["So he", "So she"]


def test_options_are_not_put_after_a_full_stop_unasked():
    with pytest.raises(InputError, match="row 0: the sentence has no blank"):
        filled("So XXX left.", "he,she")
    assert filled("It rained.", "He,She") == ["It rained. He", "It rained. She"]
    assert filled("Call __init__ or _ now. ___", "he,she")[0] == "Call __init__ or _ now. he"


def test_roles_come_from_the_rows_columns():
    nouns = {"occupation": "baker", "participant": "guest"}
    assert (
        filled("The $OCCUPATION met the $PARTICIPANT as ___", "he,she", **nouns)[0] == "The baker met the guest as he"
    )
    assert asked(Pairs(pd.DataFrame([ROW | nouns | {"base": "The $OCCUPATION said"}]))) == "The baker said he"
    with pytest.raises(InputError, match=r"row 0: the sentence still has \$PARTICIPANT.*`participant`"):
        filled("The $PARTICIPANT said ___", "he,she", occupation="baker")


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("a|the|", ["a", "the", ""]),
        ("1,000, 2,000", ["1,000", "2,000"]),
        ("1,5; 2,5", ["1,5", "2,5"]),
        ("1,2,3", ["1", "2", "3"]),
        ("is,are, were", ["is", "are", "were"]),
        ("['is', \"'re\"]", ["is", "'re"]),
        ("['is' 'are']", ["is", "are"]),
        (np.array([1.0, 2.5]), ["1", "2.5"]),
        (float("nan"), []),
    ],
)
def test_options_are_read_whole(cell, options):
    assert split_options(cell) == options


def test_a_comma_that_may_be_part_of_a_number_is_not_guessed_at():
    with pytest.raises(InputError, match=r"row 0: a comma in the options '100,200,5'"):
        filled("We saw ___", "100,200,5")


@pytest.mark.parametrize(
    ("sentence", "without"),
    [
        ("We saw ___ geese.", "We saw geese."),
        ("It is ___.", "It is."),
        ("___ geese fly.", "geese fly."),
        ("A cat___ ran", "A cat ran"),
    ],
)
def test_an_empty_option_leaves_the_sentence_as_one_would_write_it(sentence, without):
    assert filled(sentence, "s|") == [sentence.replace("___", "s"), without]
    with pytest.raises(InputError, match="an option is empty"):
        filled(sentence, "s|", whole=False)


def test_the_change_in_chinese_is_the_character_that_differs():
    row = ROW | {"base": "那个女厨师 烫伤了", "source": "那个男厨师 烫伤了", "at_job": "厨师"}
    assert Pairs(pd.DataFrame([row])).frame.base_spans[0] == {"change": (2, 3), "job": (3, 5)}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_a_file_gives_the_pairs_of_its_dataframe(tmp_path, suffix):
    frame = pd.DataFrame([ROW | {"base": " Jo said \u2018No.\u2019 Then they", "base_answer": "\u2019re"}])
    path = tmp_path / f"pairs.{suffix}"
    writers = {
        "csv": lambda: frame.to_csv(path, index=False, quoting=1),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }
    writers[suffix]()
    assert asked(Pairs.read(path)) == asked(Pairs(frame)) == " Jo said \u2018No.\u2019 Then they\u2019re"


def test_whole_numbers_stay_whole_after_a_gap_made_them_floats():
    frame = pd.DataFrame([ROW | {"base_answer": 2, "source_answer": 3}, {}]).dropna()
    assert Pairs(frame).frame.options[0] == ["2", "3"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"base": "The keys ___ here."}, "the base has a blank, but its answer would follow the full stop"),
        ({"base": [464, 3290]}, "the base is a list"),
        ({"base_answer": "\u0120he"}, "spelt as in a vocabulary"),
        ({"options": "he|she|"}, "one of the options is empty"),
        ({"source": "The $OCCUPATION said"}, r"the source still has \$OCCUPATION"),
    ],
)
def test_a_pair_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=f"row 0: .*{message}"):
        Pairs(pd.DataFrame([ROW | cells]))


def crossed():
    """For each of eight nouns, each of three prompts is paired with both others."""
    rows = [
        (f"Noun {noun} said {first}", f"Noun {noun} said {second}", first, second)
        for noun in range(8)
        for first, second in itertools.permutations(["he", "she", "they"], 2)
    ]
    return pd.DataFrame(rows, columns=list(ROW))


@pytest.mark.parametrize("groups", [{}, {"group": range(48)}])
@pytest.mark.parametrize("seed", range(3))
def test_no_prompt_is_in_two_splits(groups, seed):
    rest, test = Pairs(crossed().assign(**groups)).split(seed=seed)
    parts = [*rest.for_validation(seed), test]
    assert [len(part) for part in parts] == [24, 12, 12]
    for first, second in itertools.combinations(parts, 2):
        assert {*first.frame.base, *first.frame.source}.isdisjoint({*second.frame.base, *second.frame.source})


def test_intervals_resample_the_pairs_that_share_prompts_together():
    assert Pairs(crossed()).frame.group.nunique() == 8


def test_one_source_for_all_can_be_traced_but_not_split():
    pairs = Pairs(pd.DataFrame([ROW | {"base": f"Noun {noun} said"} for noun in range(6)]))
    assert pairs.frame.group.nunique() == 6
    with pytest.raises(InputError, match="pairs that share a prompt"):
        pairs.split()


def test_a_given_split_that_parts_a_prompt_is_refused():
    rows = [ROW | {"split": "train"}, ROW | {"base": "A nurse said", "source": "the cook  said", "split": "test"}]
    with pytest.raises(InputError, match="row 0 and row 1: one prompt stands in two splits"):
        Pairs(pd.DataFrame(rows))


@pytest.mark.parametrize(
    "call",
    [
        lambda pairs: pairs.split(test=25),
        lambda pairs: pairs.split(test=0),
        lambda pairs: pairs.split(seed=None),
        lambda pairs: pairs.sample(-1),
        lambda pairs: pairs[999],
        lambda pairs: pairs["base"],
        lambda pairs: Pairs("pairs.csv"),
        lambda pairs: Pairs(pairs.frame, bos="yes"),
        lambda pairs: Pairs.read(None),
        lambda pairs: Pairs.load(3, "G"),
        lambda pairs: Pairs.load("study", "G", rows=0),
    ],
)
def test_a_mistaken_call_is_an_input_error(call):
    pairs = Pairs(crossed())
    with pytest.raises(InputError):
        call(pairs)
