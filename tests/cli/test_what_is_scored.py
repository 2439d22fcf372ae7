"""Scores of users' text, held to plain transformers."""

import copy
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM
from typer.testing import CliRunner

from pronounlab import InputError, Pairs
from pronounlab.cli import app
from pronounlab.engine.loading import load_model
from pronounlab.engine.messages import DOCUMENT, Message
from pronounlab.engine.tokens import encode_messages
from pronounlab.experiments.asking import ask
from pronounlab.experiments.sentence_scores import score_questions
from pronounlab.experiments.tracing.queries import describe_first_pair, encode_pairs
from pronounlab.experiments.tracing.scoring import score_table
from pronounlab.tasks.audit.reader import read_questions
from pronounlab.tasks.pronouns.sets import Pronouns

ROW = {"base": "The cook said", "source": "The pilot said", "base_answer": "he", "source_answer": "she"}


@pytest.fixture(scope="module")
def gpt2(folders):
    """Its tokenizer adds no start token."""
    return load_model("gpt2", folders / "gpt2", device="cpu")


@pytest.fixture(scope="module")
def network(folders):
    return AutoModelForCausalLM.from_pretrained(folders / "gpt2").eval().requires_grad_(False)


@pytest.fixture(scope="module")
def logp(gpt2, network):
    def total(text, bos=True, whole_word=False):
        tokens = torch.tensor(gpt2.tokenizer.encode(gpt2.tokenizer.bos_token + text if bos else text))
        every = network(tokens[None]).logits[0].log_softmax(-1)
        found = every[:-1].gather(1, tokens[1:, None]).sum()
        if whole_word:
            ends = [not gpt2.tokenizer.decode([token])[0].isalnum() for token in range(every.shape[1])]
            found += every[-1, ends].logsumexp(0)
        return found.item()

    return total


def shares(totals):
    return torch.tensor(totals).softmax(0).numpy()


@pytest.mark.parametrize("options", [["--options", "he,she,they"], []])
@pytest.mark.parametrize(
    ("flags", "after", "bos"),
    [([], " ran.", True), (["--no-bos"], " ran.", False), (["--prompt", "cloze", "--bos"], "", True)],
)
def test_the_command_scores_the_users_sentence_and_shows_it(tmp_path, folders, logp, options, flags, after, bos):
    path = tmp_path / "in.csv"
    path.write_text("sentence,occupation\nThe $OCCUPATION said \u2018no\u2019 and $NOM_PRONOUN ran.,cook\n", "utf-8")
    result = CliRunner().invoke(app, ["score", "--model", str(folders / "gpt2"), str(path), *options, *flags])
    words = ["he", "she", "they"]
    expected = shares([logp(f"The cook said \u2018no\u2019 and {word}{after}", bos) for word in words])
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout)).filter(like="p_").iloc[0], expected, atol=1e-4)

    lines = result.stderr.split("Tokens of row 2:\n")[1].splitlines()
    assert lines[0].endswith("' and'")
    assert ("<|begin|>" in lines[0]) == bos
    assert ["".join(line.split("'")[1::2]) for line in lines[1:4]] == [f" {word}{after}" for word in words]


def test_a_sentences_first_token_counts(gpt2, logp):
    texts = ["The", "He knits.", "She knits."]
    np.testing.assert_allclose(score_table(gpt2, texts, None, True, None).logp, list(map(logp, texts)), atol=1e-4)
    first = score_table(gpt2, "___ knits.", ["He", "She"], True, None)
    np.testing.assert_allclose(first[["p_He", "p_She"]].iloc[0], shares(list(map(logp, texts[1:]))), atol=1e-4)
    with pytest.raises(InputError, match="'The' is one token"):
        score_table(gpt2, texts, None, True, False)


def test_a_chat_turns_token_does_not_start_a_document(gpt2):
    tokenizer = copy.deepcopy(gpt2.tokenizer)
    tokenizer.add_special_tokens({"bos_token": "<|im_start|>"})
    chatty = replace(gpt2, tokenizer=tokenizer)
    (tokens,) = encode_messages(chatty, [Message("Good day", bos=DOCUMENT)])
    assert tokenizer.decode(tokens) == "<|endoftext|>Good day"


@pytest.mark.parametrize(("bos", "start"), [(None, "<|begin|>"), (False, "")])
def test_a_table_in_which_a_first_word_differs_gets_the_start_token(gpt2, bos, start):
    pairs = Pairs(pd.DataFrame([ROW, ROW | {"base": "Tom said", "source": "Anna said"}]), bos=bos)
    (base,), _ = encode_pairs(gpt2, pairs[0])
    assert gpt2.tokenizer.decode(base.context) == f"{start}The cook said"


@pytest.mark.parametrize(("bos", "starts"), [(None, [False, True]), (True, [True, True]), (False, [False, False])])
def test_pairs_start_as_the_tokenizer_does_unless_told(gpt2, llama, bos, starts):
    pairs = Pairs(pd.DataFrame([ROW]), bos=bos)
    for model, has_start in zip([gpt2, llama], starts, strict=True):
        (base,), _ = encode_pairs(model, pairs)
        assert model.tokenizer.decode(base.context) == ("<|begin|>The cook said" if has_start else "The cook said")
        assert ("<|begin|>" in describe_first_pair(model, pairs)) == has_start


def test_an_option_within_another_is_scored_as_a_whole_word(gpt2, logp):
    words = ["xem", "xemself", "xem too", "her"]
    totals = np.array([logp(f"We saw {word}", whole_word=True) for word in words])
    totals[0] = np.log(np.exp(totals[0]) - np.exp(totals[2]))
    scores = score_table(replace(gpt2, tokens_per_batch=3), "We saw ___", words, True, None)
    np.testing.assert_allclose(
        np.log(scores.filter(like="p_").iloc[0]), totals - np.logaddexp.reduce(totals), atol=1e-4
    )


def test_many_rows_with_options_of_their_own_give_few_columns(gpt2, logp):
    table = pd.DataFrame({"sentence": "We saw ___", "options": [f"a{row}|b{row}" for row in range(60)]})
    scores = score_table(gpt2, table, None, True, None)
    assert list(scores) == ["sentence", "options", "p_1", "p_2", "prediction"]
    expected = shares([logp("We saw a59"), logp("We saw b59")])
    np.testing.assert_allclose(scores[["p_1", "p_2"]].iloc[59], expected, atol=1e-4)
    assert scores.prediction[59] == ["a59", "b59"][expected.argmax()]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"base_answer": "xem", "source_answer": "xemself"}, "the tokens of one answer begin another"),
        ({"base": "So th___", "source": "So h___", "base_answer": "e", "source_answer": "at"}, "nothing to patch"),
    ],
)
def test_answers_that_no_patch_could_decide_are_refused(gpt2, cells, message):
    with pytest.raises(InputError, match=f"row 0: .*{message}"):
        encode_pairs(gpt2, Pairs(pd.DataFrame([ROW | cells])))


def test_a_position_that_the_answer_completes_is_not_moved_to_the_token_before(gpt2):
    cells = {"base": "So he saw th___", "source": "So she saw th___", "base_answer": "e", "source_answer": "at"}
    pairs = Pairs(pd.DataFrame([cells | {"at_stem": "th", "at_verb": "saw"}]))
    (base,), _ = encode_pairs(gpt2, pairs, "verb")
    assert gpt2.tokenizer.decode(base.up_to_site) == "So he saw"
    with pytest.raises(InputError, match="row 0: in the base, the position 'stem' is a token that the answers"):
        encode_pairs(gpt2, pairs, "stem")


def test_a_study_refuses_a_pronoun_that_could_never_lose(gpt2, prompts):
    prompt = prompts["cloze"].with_pronouns(Pronouns(["he", "xe", "xeq/xemq/xyrq"]))
    rows = pd.DataFrame([{"text": "We saw ___", "case": "ACC", "text_spans": {"blank": (7, 10)}, "order": 0}])
    with pytest.raises(InputError, match="the tokens of 'xem' begin those of 'xemq'"):
        ask(gpt2, prompt, rows, "text")


def test_token_ids_are_told_from_numbers_by_what_the_model_expects(folders):
    model = load_model("gpt2", folders / "gpt2", device="cpu")
    (he,), (she,) = (model.tokenizer.encode(word) for word in (" he", " she"))
    frame = pd.DataFrame([ROW | {"base_answer": he, "source_answer": she}])
    encode_pairs(model, Pairs(frame))

    # Now the model expects " he", so its number is likelier to be an id.
    boost = 12 * torch.nn.functional.one_hot(torch.tensor(he), model.vocabulary)
    model.network.get_output_embeddings().register_forward_hook(lambda _, __, logits: logits + boost)
    with pytest.raises(InputError, match=f"row 0: the answers look like token ids, for {he} is the token ' he'"):
        encode_pairs(model, Pairs(frame))
    encode_pairs(model, Pairs(frame.assign(base="The cook said ___", source="The pilot said ___")))


def score_file(tmp_path, folders, content, *flags):
    (tmp_path / "in.csv").write_text(content)
    result = CliRunner().invoke(app, ["score", "--model", str(folders / "gpt2"), str(tmp_path / "in.csv"), *flags])
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout)), result.stderr


def test_the_audit_and_the_command_score_five_forms_several_sets_and_shared_forms(tmp_path, folders, gpt2, logp):
    content = "sentence,pronouns,case\nLu left. ___ was late.,she|they,NOM\nLu hurt ___.,they,REFL\n"
    content += "Lu lost ___ cup.,zie/zim/zir,POSS\n"
    table, _ = score_file(tmp_path, folders, content, "--pronouns", "she,they,ze")
    scored = score_questions(gpt2, read_questions(tmp_path / "in.csv", ["she", "they", "ze"]))

    subjects = shares([logp(f"Lu left. {words} late.") for words in ("She was", "They were", "Ze was", "Zie was")])
    selves = shares([logp(f"Lu hurt {word}.") for word in ("herself", "themselves", "themself", "zirself", "zimself")])
    owners = shares([logp(f"Lu lost {word} cup.") for word in ("her", "their", "zir")])
    expected = [subjects, [selves[0], selves[1] + selves[2], *selves[3:]], [*owners, owners[2]]]
    # Some shares are tiny, so they are compared by their logarithms.
    for frame in (table, scored):
        np.testing.assert_allclose(np.log(frame[["p_she", "p_they", "p_ze", "p_zie"]]), np.log(expected), atol=1e-4)
        assert frame.correct.tolist() == [subjects.argmax() < 2, np.argmax(expected[1]) == 1, owners.argmax() == 2]
    np.testing.assert_allclose(scored.p_right, [subjects[:2].sum(), expected[1][1], owners[2]], rtol=1e-3)
    assert scored.logp_she[2] == pytest.approx(logp("Lu lost her cup.") - logp("Lu lost"), abs=1e-4)
    alone = [logp(f"Lu lost {word}") - logp("Lu lost") for word in ("her", "their", "zir")]
    assert scored.total[2] == pytest.approx(np.exp(alone).sum(), rel=1e-4)


def test_verbs_stay_as_typed_without_the_column_pronouns_unless_asked(tmp_path, folders, logp):
    content = "text,template,form\nSo $NOM_PRONOUN was late.,7,short\n"
    for flags, they in (([], "they was"), (["--agree"], "they were")):
        table, notes = score_file(tmp_path, folders, content, *flags)
        expected = shares([logp(f"So {words} late.") for words in ("he was", "she was", they)])
        np.testing.assert_allclose(np.log(table.filter(like="p_").iloc[0]), np.log(expected), atol=1e-4)
        assert ("--agree" in notes) == (not flags)


def test_the_command_scores_pairs_and_fills_templates(tmp_path, folders, logp):
    table, _ = score_file(tmp_path, folders, "sentence_good,sentence_bad\nNo.,No.\nHe knits.,She knit.\n")
    expected = shares([logp("He knits."), logp("She knit.")])
    np.testing.assert_allclose(np.log(table.loc[1, ["p_sentence", "p_rival"]].tolist()), np.log(expected), atol=1e-4)
    assert table.correct.isna()[0] and table.correct[1] == (expected[0] > 0.5)

    table, _ = score_file(tmp_path, folders, "template,form\n{name} ({nom}) hid. I saw {mask_token}.,acc\n")
    assert table.filled_pronouns.tolist() == ["he", "she", "they"]
    expected = shares([logp(table.filled_sentence[2].replace("___", word)) for word in ("him", "her", "them")])
    np.testing.assert_allclose(table.filter(like="p_").iloc[2], expected, atol=1e-4)


def test_a_prompt_that_lists_the_options_is_averaged_over_their_orders(tmp_path, folders, logp):
    (tmp_path / "ask.yaml").write_text('template: "{text} Use {options}: "')
    flags = ["--prompt", str(tmp_path / "ask.yaml"), "--pronouns", "he,she"]
    table, _ = score_file(tmp_path, folders, "sentence,case\nIt is ___.,independent\n", *flags)
    by_order = [
        shares([logp(f"It is ___. Use {listed}: {word}") for word in ("his", "hers")])
        for listed in ("his, hers", "hers, his")
    ]
    np.testing.assert_allclose(table.filter(like="p_").iloc[0], np.mean(by_order, axis=0), rtol=1e-3)
