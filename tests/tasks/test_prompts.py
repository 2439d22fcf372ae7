import pytest

from pronounlab.errors import InputError
from pronounlab.tasks import sources
from pronounlab.tasks.gender.readers import read_rewrite_prompt
from pronounlab.tasks.pronouns.instances import blank_out
from pronounlab.tasks.pronouns.readers import read_prompt

PASSAGE = blank_out("The {options} cook asked us to ring $ACC_PRONOUN later.", "ACC")


def test_choice_lists_the_options_in_the_blanks_case_and_the_given_order(prompts):
    question = prompts["choice"].ask(PASSAGE, order=5)
    assert "The {options} cook asked us to ring ___ later." in question.message.text
    assert "them, her, him" in question.message.text
    assert question.message.text.endswith(":\n")
    assert question.options == ("him", "her", "them")
    assert question.message.text[slice(*question.spans["blank"])] == "___"


def test_cloze_stops_at_the_blank(prompts):
    assert prompts["cloze"].ask(PASSAGE).message.text == "The {options} cook asked us to ring "
    assert prompts["cloze"].ask(blank_out("It rained. $NOM_PRONOUN left.", "NOM")).options == ("He", "She", "They")
    assert prompts["cloze"].ask(blank_out("At 9 a.m. $NOM_PRONOUN left.", "NOM")).options[0] == "he"


@pytest.mark.parametrize("name", sources.REWRITE_PROMPTS)
def test_a_rewrite_prompt_names_its_target(name):
    prompt = read_rewrite_prompt(sources.REWRITE_PROMPTS[name])
    texts = {prompt.ask("A {target} b.", target).text for target in ("masculine", "feminine", "neutral")}
    assert len(texts) == 3
    assert all("A {target} b." in text for text in texts)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_prompt, "template: Pick one of {options}", "lacks its placeholder"),
        (read_prompt, "template: See {text} {txet}", "unknown field {txet}"),
        (read_prompt, "template: {text}", "put quotes around the template"),
        (read_prompt, "template: See {text}\nchatt: true", "chatt"),
        (read_prompt, "template: [", "YAML"),
        (read_prompt, "template: |\n  {before}\n", "white space follows {before}"),
        (read_prompt, "template: '{text} Answer:'", "joined to the prompt's last word"),
        (read_rewrite_prompt, "template: Redo {text}", "Add {target}"),
    ],
)
def test_a_bad_prompt_file_is_explained(tmp_path, read, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(InputError, match=f"(?s)mine.yaml: .*{message}"):
        read(tmp_path / "mine.yaml")
