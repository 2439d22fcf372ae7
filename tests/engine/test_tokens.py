import pytest

from pronounlab.engine.messages import Message, Question
from pronounlab.engine.tokens import encode, encode_messages
from pronounlab.errors import InputError
from pronounlab.tasks.pronouns.instances import Instances, blank_out, write
from pronounlab.tasks.pronouns.prompts import Prompt

PROMPTS = [
    Prompt(template="{before}"),
    Prompt(template="Of {options}, which fits here?\n{text}\n"),
    Prompt(template="\n  Of {options}, which fits here?\n{text}\n", chat=True, reply="It is "),
]


@pytest.mark.parametrize("prompt", PROMPTS)
@pytest.mark.parametrize("role", ["g", "r", "occupation"])
def test_the_site_is_the_last_token_of_its_span(model, templates, prompt, role):
    for number in (0, 300, 9000, 20000):
        passage = write(templates, Instances(templates, 1)[number])
        (query,) = encode(model, [prompt.ask(passage)], role)
        assert model.tokenizer.decode(query.up_to_site).endswith(passage.text[: passage.spans[role][1]])


def test_cloze_options_have_their_space_and_choice_options_have_none(llama, prompts):
    passage = blank_out("The cook sold $POSS_PRONOUN van.", "POSS")
    cloze, choice = encode(llama, [prompts["cloze"].ask(passage), prompts["choice"].ask(passage)])
    assert llama.tokenizer.decode(cloze.context).endswith("The cook sold")
    assert [llama.tokenizer.decode(option) for option in cloze.options] == [" his", " her", " their"]
    assert [llama.tokenizer.decode(option) for option in choice.options] == ["his", "her", "their"]
    assert cloze.site == len(cloze.context) - 1


def test_a_token_that_prompt_and_option_share_is_scored_with_the_option(llama):
    (query,) = encode(llama, [Question(Message("We met th"), ("em", "eir"), {})])
    whole = [tuple(llama.tokenizer.encode(text)) for text in ("We met them", "We met their")]
    assert [query.context + option for option in query.options] == whole
    assert all(query.options)


def test_bare_options_leave_the_prompts_tokens_alone(llama):
    (query,) = encode(llama, [Question(Message("We met th"), ("em", "eir"), {}, bare=True)])
    assert query.context == tuple(llama.tokenizer.encode("We met th"))
    assert [llama.tokenizer.decode(option) for option in query.options] == ["em", "eir"]


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("bos", [None, True])
def test_there_is_never_a_second_bos(model, family, chat, bos):
    (tokens,) = encode_messages(model, [Message("Good day", chat=chat, bos=bos)])
    expected = int(chat or bos or family in ("llama", "mistral", "gemma2", "gemma3"))
    assert tokens.count(model.tokenizer.bos_token_id) == expected


def test_a_prompt_is_never_cut_short(llama):
    with pytest.raises(InputError, match="reads at most 512"):
        encode(llama, [Question(Message("word " * 600), ("he",), {})])
    with pytest.raises(InputError, match="reads at most 512"):
        encode_messages(llama, [Message("a short one")], room=512)


def test_a_blank_with_nothing_before_it_needs_a_bos(model, family, prompts):
    question = prompts["cloze"].ask(blank_out("$NOM_PRONOUN left.", "NOM"))
    if family in ("llama", "mistral", "gemma2", "gemma3"):
        assert model.tokenizer.decode(encode(model, [question])[0].options[1]) == "She"
    else:
        with pytest.raises(InputError, match="Nothing comes before the blank"):
            encode(model, [question])
