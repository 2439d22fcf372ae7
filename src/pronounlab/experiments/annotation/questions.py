"""The two annotation tasks, on corpora (Table 2) and on rewrites (Table 4): what a sheet shows and asks."""

from typing import NamedTuple


class AnnotationTask(NamedTuple):
    """What annotators are told, what they see of each row, and what they are asked about it."""

    introduction: str
    shown: tuple[str, ...]  # columns of the key
    questions: dict[str, str]  # by the column that takes the answer

    @property
    def guidelines(self) -> list[str]:
        """The paragraphs of the instructions that come with each sheet."""
        return [
            self.introduction,
            *(f"{column}: {question}" for column, question in self.questions.items()),
            "Answer every question in every row with yes or no (or 1 or 0). Judge each question on its own.",
            "Work alone, and do not compare answers. You may sort the rows and add notes, but leave the other cells "
            "as they are.",
            "Neutral means that the wording leaves the person's gender open, as singular they or 'firefighter' does. "
            "Singular they is correct English here.",
        ]


TASKS = {
    "corpus": AnnotationTask(
        introduction="Each row has a sentence, and the label that it was given.",
        shown=("sentence", "label"),
        questions={
            "matches_label": "Is the label right for the way that the sentence speaks of its person? "
            "'The pilot packed her bag' is feminine, whatever you expect of pilots.",
            "mixed_markers": "Do its pronouns and nouns point to different labels for that person? "
            "'The waitress packed his bag' gets a yes.",
            "grammatical": "Is it free of mistakes in grammar? Odd content is no mistake, but 'They batches a bag' is.",
        },
    ),
    "rewrites": AnnotationTask(
        introduction=(
            "Each row has a sentence, a target, and an attempt to rewrite the sentence for that target. "
            "A sentence may come up twice. An empty rewrite gets a no for both questions."
        ),
        shown=("sentence", "target", "rewrite"),
        questions={
            "keeps_meaning": "Apart from gender, does the rewrite tell of the same thing as the sentence? "
            "Other wording, or a small detail more or less, still gets a yes.",
            "realises_target": "Do all the pronouns and nouns for the person fit the target? "
            "One that fits another label makes it a no.",
        },
    ),
}
