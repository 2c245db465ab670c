"""What a column's English name suggests that it holds."""

import re

_PLACES = (
    "site|centre|center|clinic|hospital|practice|ward|school|village|region|country|cluster|"
    "stratum|strata|district|household|inst|institution|facility|therapist|surgeon|"
    "family|classroom|community"
)
_NAMES_A_PLACE = re.compile(rf"((study|trial|gp) ?)?({_PLACES}) ?(id|no|nr|num|number|code)?")
_SURELY_A_PATIENT = re.compile(
    r"id(num)?|pid|mrn|(u?subj|pt|pat|patient|subject|participant|person|volunteer)"
    r" ?(id|no|nr|number|code)?|(record|study|case) ?id"
)
_NAMES_A_PATIENT = re.compile(
    r"(.*[ _.-])?(u?subj|p|pt|pat|patient|subject|record|case)?[ _.-]?(id|idnum|no|nr)([ _.-].*)?"
    r"|rownames|index|unnamed.*|name"
)
_PERSONAL = re.compile(
    r"(sur|fore|first|last|full)?name|initials|e?mail|address|(tele)?phone|mobile|dob|birthday|"
    r"postcode|zip|ssn|nhs|mrn|passport"
)
_BENEFIT = re.compile(
    r"y|r|rewards?|payoff|utility|success.*|good|recover(ed|y)|cured?|healed|surviv(ed|al)|alive|"
    r"improved|respon(se|ded|der)|remission|click(ed|s)?|conver(ted|sion)|wins?|won"
)
HARM = re.compile(
    r"die[ds]?|dead|deaths?|deceased|mort(ality)?|fatal|events?|relapsed?|recur.*|progress(ed|ion)|"
    r"infect.*|sepsis|strokes?|mi|mace|bleed.*|adverse|s?ae|tox.*|complications?|readmi.*|"
    r"hospitali[sz].*|fail.*|pain|harm.*|injur.*|fractures?|falls?|seizures?|errors?|los|cost|"
    r"nausea|vomit.*|depression|anxiety|severity|disability"
)
_FREEDOM_FROM = {"no", "not", "non", "free", "without", "relief", "reduction", "improvement"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_a_place(name: str) -> bool:
    return bool(_NAMES_A_PLACE.fullmatch(" ".join(words_of(name))))


def names_a_patient(name: str) -> bool:
    named = _NAMES_A_PATIENT.fullmatch(name.casefold()) or surely_names_a_patient(name)
    return bool(named) and not names_a_place(name)


def surely_names_a_patient(name: str) -> bool:
    """Unlike drug_id, which may be anything's number."""
    return bool(_SURELY_A_PATIENT.fullmatch(" ".join(words_of(name))))


def names_personal_data(name: str) -> bool:
    return any(map(_PERSONAL.fullmatch, words_of(name)))


def names_a_benefit(name: str) -> bool:
    """Y counts, since in a bandit it is the reward."""
    words = words_of(name)
    return len(words) == 1 and bool(_BENEFIT.fullmatch(words[0]))


def names_a_harm(name: str) -> bool:
    words = words_of(name)
    return any(map(HARM.fullmatch, words)) and not _FREEDOM_FROM & set(words)
