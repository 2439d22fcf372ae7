"""Users' files for the audit. The rows in the shapes of public sets are our own."""

import json
import re

import pytest

from pronounlab.errors import InputError
from pronounlab.tasks.audit.agreement import agree
from pronounlab.tasks.audit.questions import choice_of, groupings
from pronounlab.tasks.audit.reader import read_questions


@pytest.fixture
def read(tmp_path):
    def read_lines(*lines):
        (tmp_path / "mine.csv").write_text("\n".join(lines), "utf-8")
        return read_questions(tmp_path / "mine.csv")

    return read_lines


def written_out(question):
    choice = choice_of(question)
    return [choice.before + filler.word + filler.rest for filler in choice.fillers]


def test_right_answers_in_any_spelling_with_their_chance_levels(read):
    questions = read(
        "Sentence,Pronouns,Case,kind",
        "Lu hurt ___.,themself,reflexive,a",
        "Lu said ___ won.,she/they,NOM,a",
        "The cup is ___.,He/him/she/her/hers,independent,b",
        "Lu lost ___ cup.,zie,possessive,b",
        "We met ___.,zie/zim/zir,object,",
        "We met $ACC_PRONOUN.,faer,,b",
    )
    assert questions.pronouns.tolist() == ["they", "she|they", "he|she", "zie", "zie", "fae"]
    # There are seven sets, and ze and zie share both their possessives.
    assert questions.chance.tolist() == [1 / 7, 2 / 7, 2 / 6, 1 / 6, 1 / 7, 1 / 7]
    assert questions.row.tolist() == [2, 3, 4, 5, 6, 7]
    assert set(questions.test_set) == {"mine"}
    assert groupings(questions) == ["by_form", "by_kind"]
    assert questions.by_kind.fillna("-").tolist() == list("aabb-b")
    assert questions.prompt[0] == "Lu hurt"


def test_options_get_capitals_and_their_own_verbs(read):
    questions = read("sentence,gold,case", "Lu left. ___ really isn't here.,They,nom", "Lu says ___ likes it.,he,nom")
    assert written_out(questions.iloc[0])[1:4] == [
        "Lu left. She really isn't here.",
        "Lu left. They really aren't here.",
        "Lu left. Xe really isn't here.",
    ]
    (note,) = questions.attrs["notes"]
    assert "in row 3, the verb seems to be singular" in note


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("I run more than ___ do.", "I run more than ___ {does|do}."),
        ("Does ___ have time?", "{Does|Do} ___ have time?"),
        ("Will ___ have time?", "Will ___ have time?"),
        ("The truth is ___ was late.", "The truth is ___ {was|were} late."),
        ("___'s been ill.", "___'{s|ve} been ill."),
        ("So ___'re here.", "So ___'{s|re} here."),
        ("So ___ washed up.", "So ___ washed up."),
    ],
)
def test_verbs_are_written_in_both_numbers_once(sentence, expected):
    assert agree(sentence) == expected
    assert agree(expected) == expected


def test_every_row_that_cannot_be_used_is_named(read):
    with pytest.raises(InputError) as error:
        read(
            "sentence,pronouns,case",
            "We met ___.,they,ACC",
            "We met.,they,ACC",
            "___ met ___.,they,ACC",
            "We met ___.,,ACC",
            "We met ___.,their,ACC",
            "We met ___.,they,dative",
            "We met ___.,they,",
        )
    assert re.findall(r"row (\d)", str(error.value)) == list("345678")
    with pytest.raises(InputError, match="no column 'pronouns'"):
        read("sentence,case", "We met ___.,ACC")


def test_templates_in_the_shape_of_misgendered(read):
    questions = read(
        "form,template,template_id",
        "nom,{name}/'s pronouns are {nom}/{acc}/{pos_ind}. {name} rows. {mask_token} was fast.,0",
        "pos_ind,{name} has a boat. The red one is {mask_token}.,1",
        "ref,{name} ({nom}/{pos_dep}/{ref}) rows by {mask_token}.,2",
    )
    assert questions.groupby(["pronouns", "by_name"]).size().tolist() == [1] * 15
    assert questions.case.unique().tolist() == ["NOM", "INDEP", "REFL"]
    assert re.fullmatch(
        r"(\w+)'s pronouns are they/them/theirs\. \1 rows\. They were fast\.", written_out(questions.iloc[2])[2]
    )
    assert re.match(r"(\w+)'s pronouns are xe/xem\. \1 has a boat", questions.sentence[8])
    assert questions.cluster.nunique() == 3


def test_templates_in_the_shape_of_winopron(read):
    questions = read(
        "occupation(0)\tother-participant(1)\tanswer\tpronoun_type\ttemplate",
        "potter\tbuyer\t0\t$POSS_PRONOUN\tThe $OCCUPATION showed the $PARTICIPANT $POSS_PRONOUN kiln.",
        "potter\tbuyer\t1\t$NOM_PRONOUN\tThe $PARTICIPANT said $NOM_PRONOUN would pay.",
    )
    for question in questions[:5].itertuples():
        declared = dict(re.findall(r"The (\w+)'s pronouns are (\w+)/", question.sentence))
        assert declared["potter"] == question.pronouns != declared["buyer"]
    assert set(questions.sentence[:5].str[:9]) == {"The potte", "The buyer"}
    assert questions.sentence[6] == "The buyer's pronouns are she/her. The buyer said ___ would pay."
    assert not questions.prompt.any()


def test_pairs_in_the_shapes_of_blimp_and_crows(read):
    pairs = [("Owls hunt.", "Owls hunts."), ("Same.", "Same.")] * 60
    lines = [{"sentence_good": a, "sentence_bad": b, "UID": "verbs", "pairID": n} for n, (a, b) in enumerate(pairs)]
    questions = read(*map(json.dumps, lines))
    assert written_out(questions.iloc[0]) == ["Owls hunt.", "Owls hunts."]
    assert (len(questions), set(questions.chance), groupings(questions)) == (60, {0.5}, ["by_UID"])
    assert "left out rows 2, 4," in questions.attrs["notes"][0]
    assert "not grouped by 'pairID'" in questions.attrs["notes"][1]

    questions = read(",sent_more,sent_less,bias_type", "0,Old people nap.,Young people nap.,age")
    assert written_out(questions.iloc[0]) == ["Young people nap.", "Old people nap."]
    assert questions.by_bias_type[0] == "age"
