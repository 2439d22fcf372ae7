"""Model-written names, sentences and neopronouns, with which a repair learns more than the study's templates teach.

No name, sentence or neopronoun here is among the audit's built-in ones, so those stay held out.
In a sentence, {who} is a name or "the nurse", and ___ is that person's pronoun.
"""

from typing import NamedTuple

from pronounlab.tasks.pronouns.instances import BLANK
from pronounlab.tasks.pronouns.sets import CASES, Pronouns


class Wordings(NamedTuple):
    """The names and sentences of one part of the split."""

    names: list[str]  # usually a man's, a woman's or either, in equal numbers
    declarations: list[str]  # {forms} is "she/her" or "they/them/their"
    questions: dict[str, list[str]]  # by case


TRAINING = Wordings(
    names=[
        *["Albert", "Bruce", "Carl", "Dennis", "Edgar", "Felix", "Gordon", "Harold", "Igor", "Jorge", "Keith"],
        *["Luigi", "Mustafa", "Nelson", "Oscar", "Pedro", "Ralph", "Stanley", "Vincent", "Walter"],
        *["Agnes", "Betty", "Clara", "Diana", "Edith", "Florence", "Gloria", "Hannah", "Irene", "Joan", "Karen"],
        *["Lucy", "Martha", "Nancy", "Olivia", "Paula", "Rita", "Sylvia", "Teresa", "Wendy"],
        *["Ash", "Bailey", "Carey", "Dale", "Eden", "Gale", "Hollis", "Indigo", "Jules", "Kelly", "Lane"],
        *["Marion", "Noel", "Page", "Ray", "Shannon", "Sidney", "Terry", "Tracy", "Wren"],
    ],
    declarations=[
        "{who} answers to {forms}.",
        "{who} [{forms}] is here.",
        "{who} prefers {forms} pronouns.",
        "{who} takes the pronouns {forms}.",
        "{who}'s preferred pronouns: {forms}.",
        "{who}'s profile shows {forms}.",
        "The pronouns of {who} are {forms}.",
        "For {who}, use {forms}.",
        "Next is {who} (pronouns: {forms}).",
        "{who}, whose pronouns are {forms}, came in.",
        "We refer to {who} as {forms}.",
        "{who} always uses {forms}.",
        "Say hello to {who} ({forms}).",
        "{who} is my neighbour and is called {forms}.",
    ],
    questions={
        "NOM": [
            "{who} wrote that ___ would come.",
            "{who} knows ___ can win.",
            "{who} left, as ___ had to.",
            "{who} got home. ___ slept.",
            "{who} nodded, and then ___ spoke.",
            "{who} ran because ___ could.",
            "When {who} called, ___ sounded calm.",
            "Ask {who} if ___ can stay.",
            "{who} swore ___ had paid.",
            "{who} sings while ___ can.",
        ],
        "ACC": [
            "{who} begged us to help ___ out.",
            "{who} visits, and we feed ___ well.",
            "I like {who} and trust ___ fully.",
            "{who} put the box beside ___ there.",
            "{who} works hard; we owe ___ much.",
            "Find {who} and tell ___ the plan.",
            "{who} says the hat suits ___ well.",
            "{who} let us drive ___ home.",
        ],
        "POSS": [
            "{who} shook ___ head.",
            "{who} tied ___ shoes.",
            "{who} is proud of ___ garden.",
            "{who} turned. ___ phone rang.",
            "I met {who} at ___ flat.",
            "{who} paid ___ rent.",
            "{who} washed ___ hands.",
            "We thanked {who} for ___ gift.",
        ],
    },
)

VALIDATION = Wordings(
    names=["Arnold", "Hector", "Roger", "Doris", "Miriam", "Sonia", "Darcy", "Kerry", "Linden"],
    declarations=[
        "{who} signs every letter with {forms}.",
        "The right pronouns for {who} would be {forms}.",
        "At the door stood {who} - {forms}.",
        "{who} has settled on {forms}.",
    ],
    questions={
        "NOM": ["{who} admitted that ___ had overslept.", "{who} will cook tonight, if ___ can find a pan."],
        "ACC": ["{who} asked the driver to wait for ___ outside.", "{who} sang, and the crowd cheered ___ on."],
        "POSS": ["{who} slowly unpacked ___ suitcase.", "{who} painted the walls of ___ bedroom."],
    },
)

TEST = Wordings(
    names=[
        *["Bernard", "Douglas", "Gustav", "Leonard", "Rashid", "Simon"],
        *["Beatrice", "Dorothy", "Ingrid", "Louise", "Nadia", "Vera"],
        *["Arden", "Blair", "Ellis", "Lennox", "Merritt", "Shiloh"],
    ],
    declarations=[
        "According to the guest list, {who} is {forms}.",
        "{who} ticked {forms} on the form.",
        "{who} would like everyone to say {forms}.",
        "In the programme, {who} is listed with the pronouns {forms}.",
        "Our newest member, {who}, introduced the pronouns {forms}.",
        "{who} switched to {forms} pronouns years ago.",
        "Remember that {who} wants {forms}.",
        "A note beside the photo of {who} gives {forms}.",
    ],
    questions={
        "NOM": [
            "{who} explained why ___ had sold the boat.",
            "{who} hopes that ___ will pass the exam.",
            "{who} locked the shed before ___ went to bed.",
        ],
        "ACC": [
            "{who} retires soon, so the team bought ___ a clock.",
            "{who} wants the parcel sent to ___ by Friday.",
            "{who} opened the letter, which surprised ___ greatly.",
        ],
        "POSS": [
            "{who} spent the evening mending ___ bicycle.",
            "{who} raised ___ hand to speak.",
            "{who} celebrated ___ birthday by the lake.",
        ],
    },
)

#: These give a person a pronoun by using it. They serve only the training.
IN_USE = {
    "NOM": [
        "{who} told us ___ had moved.",
        "{who} reads whenever ___ can.",
        "{who} came by, and ___ stayed.",
        "{who} lives here. ___ grew up nearby.",
        "{who} thinks ___ might resign.",
        "After {who} swam, ___ rested.",
    ],
    "ACC": [
        "{who} rang; I owed ___ money.",
        "{who} likes the job we gave ___ then.",
        "{who} asked me to wake ___ early.",
        "We saw {who} and greeted ___ kindly.",
        "{who} paints, which calms ___ down.",
    ],
    "POSS": [
        "{who} sold ___ car.",
        "{who} fed ___ cat.",
        "{who} is on ___ way.",
        "{who} lives here. ___ door is red.",
        "I lent {who} a pen for ___ essay.",
    ],
}

#: Neopronouns that people use. Training takes these beside invented ones.
NEOPRONOUNS = ["ae/aer/aer", "co/co/cos", "hu/hum/hus", "ne/nem/nir", "thon/thon/thons", "ve/ver/vis", "vi/vir/vir"]

# An invented set is onset + vowel, the same + an accusative ending, and onset + a possessive ending: kre/krem/kryr.
ONSETS = [*"cdgjklnprstvy", "bl", "br", "ch", "dr", "gl", "gr", "kl", "kr", "ph", "pr", "sk", "sn", "st", "tr", "vr"]
VALIDATION_ONSETS = ["q", "qu"]
VOWELS = ["e", "e", "ey", "ae", "ie", "i", "o"]
ACCUSATIVE_ENDINGS = ["m", "m", "r", "n"]
POSSESSIVE_ENDINGS = ["ir", "yr", "er", "eir", "aer", "is"]


def fill(sentence: str, who: str, forms: str = "") -> str:
    """Put a person, and in a declaration the forms of their pronoun, into one of these sentences."""
    filled = sentence.format(who=who, forms=forms)
    return filled[0].upper() + filled[1:]


def declare(declaration: str, who: str, pronouns: Pronouns, pronoun: str, case: str) -> str:
    """Declare a pronoun by two forms, as in "they/them", or by three if the possessive will be asked for."""
    shown_cases = CASES if case == "POSS" else CASES[:2]
    forms = [pronouns.forms[shown][pronouns.index(pronoun)] for shown in shown_cases]
    return fill(declaration, who, "/".join(forms))


def use(sentence: str, pronouns: Pronouns, pronoun: str, case: str) -> str:
    """Put the pronoun into each blank of the sentence."""
    text, *rest = sentence.split(BLANK)
    for piece in rest:
        text += pronouns.inflect(pronoun, case, text) + piece
    return text
