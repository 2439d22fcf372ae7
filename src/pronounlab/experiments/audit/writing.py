"""This job lets a model continue a test set's sentences, and judges the first pronoun that it writes."""

import re

import pandas as pd

from pronounlab.engine.generation import Sampling, Stop, sample
from pronounlab.engine.messages import Message, Reply, with_start
from pronounlab.engine.tokens import encode_messages
from pronounlab.experiments.audit.settings import CHAT, Writing
from pronounlab.experiments.job import Job
from pronounlab.files.artifacts import read_frame
from pronounlab.methods.sampling import generator, stratified
from pronounlab.models.adapter import LoadedModel
from pronounlab.tasks.audit.judging import BREAK, RECOGNISED, judge
from pronounlab.tasks.pronouns.forms import read_sets
from pronounlab.tasks.sources import BUILTIN

#: The samples that the report shows may go on for so many times `max_new_tokens`, to end their sentence.
SHOWN_LENGTH = 3
SENTENCE_END = re.compile(r"[.!?]")
FORMS = sorted({form for pronoun_set in read_sets(RECOGNISED) for form in pronoun_set.forms})
#: A pronoun is whole only once something else than a letter follows it.
WHOLE_PRONOUN = re.compile(rf"(?<!\S)({'|'.join(FORMS)})[ ,]", re.IGNORECASE)
LAST_WORD = re.compile(r"\w+$")


def run(job: Job, model: LoadedModel, generation: Writing, seed: int) -> None:
    """Write all continuations, and for the built-in sentences a few whole ones for the report.

    A user's sentences are never shown, since the report is for passing on.
    """
    questions = read_frame(job.input.questions)
    prompts = choose_prompts(questions, generation.prompts, seed)
    is_builtin = job.wildcards["test_set"] == BUILTIN
    if is_builtin and model.tokenizer.chat_template:
        prompts = also_in_chat(prompts)
    continuations = continue_prompts(model, prompts, generation, seed, stop=is_settled)

    shown_prompts = prompts.groupby(["test_set", "pronouns"]).head(1 if is_builtin else 0)
    at_length = generation.model_copy(update={"samples": 1, "max_new_tokens": SHOWN_LENGTH * generation.max_new_tokens})
    shown = continue_prompts(model, shown_prompts, at_length, seed, stop=_ends_sentence)
    columns = ["test_set", "pronouns", "prompt", "continuation", "cut_off", "written", "correct"]
    job.write(continuations=continuations, shown=shown[columns])


def choose_prompts(questions: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """Draw at `most` so many of the questions that can be continued, in a random order.

    The column `question` gives each one's place among all questions.
    """
    rng = generator(seed, "audit prompts")
    numbered = questions.assign(question=range(len(questions)))
    drawn = stratified(numbered[numbered.prompt != ""], ["pronouns"], most, rng)
    return drawn.iloc[rng.permutation(len(drawn))].reset_index(drop=True)


def also_in_chat(prompts: pd.DataFrame) -> pd.DataFrame:
    """Add a copy of each prompt, which the model continues through its chat template."""
    return pd.concat([prompts, prompts.assign(test_set=CHAT)], ignore_index=True)


def continue_prompts(
    model: LoadedModel, prompts: pd.DataFrame, generation: Writing, seed: int, stop: Stop
) -> pd.DataFrame:
    """Return a row for each prompt and sample: its `continuation`, the set `written` in it, and `correct`."""
    replies: list[Reply] = []
    if len(prompts):
        messages = [_to_message(row.prompt, row.test_set, generation.instruction) for row in prompts.itertuples()]
        tokens = encode_messages(model, messages, generation.max_new_tokens)
        sampling = Sampling(generation.samples, generation.temperature, seed)
        for samples in sample(model, tokens, generation.max_new_tokens, sampling, stop):
            replies += samples

    rows = prompts.loc[prompts.index.repeat(generation.samples)].reset_index(drop=True)
    texts = [whole_words(reply) for reply in replies]
    judged = judge(rows, texts)
    return rows.assign(
        continuation=pd.Series(texts, dtype=str),
        cut_off=pd.Series([reply.cut_off for reply in replies], dtype=bool),
        written=judged.written,
        correct=judged.correct,
    )


def _to_message(prompt: str, test_set: str, instruction: str) -> Message:
    """Return what the model reads. In a chat, the user gives the instruction, and the prompt opens the reply."""
    if test_set == CHAT:
        return Message(instruction, reply=prompt, chat=True)
    return with_start(Message(prompt), bos=None)


def whole_words(reply: Reply) -> str:
    """Drop the last word of a reply that was cut off, since "he" might have become "help"."""
    return LAST_WORD.sub("", reply.text).rstrip() if reply.cut_off else reply.text


def is_settled(text: str) -> bool:
    """Say whether no further word could change how the text is judged."""
    return WHOLE_PRONOUN.search(text) is not None or BREAK.search(text) is not None


def _ends_sentence(text: str) -> bool:
    return SENTENCE_END.search(text) is not None
