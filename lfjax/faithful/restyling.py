"""Other ways to word an English text.

References tend to repeat their source's words, in one style. From those alone, a model would take any other wording for
an invention.
"""

import random

import regex

from lfjax.forms.form import Form, splice
from lfjax.forms.words import content_stems

_OPENING = regex.compile(
    r"(?:please )?(?:what (?:is|are)|find|list|show(?: me)?|give(?: me)?|return|display) (?=(?:the|all)\b)",
    regex.IGNORECASE,
)
_STATEMENTS = (
    "This query returns", "The query lists", "This SQL query finds", "The statement retrieves", "It shows", "Returns",
    "Lists", "Selects", "Retrieve", "Get", "Fetch", "Tell me", "I need", "I want to see", "I'd like to know",
    "Pull up", "Look up", "Identify", "Provide", "Report", "Work out",
)  # fmt: skip
_QUESTIONS = ("Can you give me", "Could you show me", "Do you know", "What's")
_CLOSINGS = (" in the database", " on record", " in our data", ", please", " in the table")
_SYNONYMS = """
    at most/no more than/not above/up to, at least/no fewer than/no less than/a minimum of,
    more than/over/above/upwards of, greater than/over/above/in excess of, less than/under/below, fewer than/under,
    average/mean, total/combined/overall, distinct/unique, maximum/highest/top/greatest, minimum/lowest,
    largest/biggest/greatest, before/prior to/earlier than, after/later than,
    for each/for every/per/grouped by/broken down by, do not/don't, does not/doesn't, have not/haven't,
    are not/aren't, did not/didn't, sorted/ordered/arranged/ranked, most recent/latest/newest, contain/include,
    located/based/situated, customer/client/buyer, employee/worker/staff member, student/pupil, teacher/instructor,
    professor/lecturer, doctor/physician, author/writer, singer/vocalist, manager/boss, owner/proprietor,
    member/participant, guest/visitor, film/movie, song/track, shop/store, company/firm/business, college/university,
    country/nation, city/town, product/item, course/class, game/match, team/side, stadium/arena, ship/vessel,
    car/automobile, aircraft/plane, apartment/flat, document/file, paper/article, trip/journey, project/venture,
    mountain/peak, salary/pay/wage, price/cost, budget/funding, rating/score, location/place/site, type/kind/sort,
    id/identifier, phone/telephone, email/e-mail, description/summary, capacity/size, duration/length, gender/sex,
    first name/given name/forename, last name/surname/family name, founded/established, made/produced,
    written/authored, bought/purchased, started/began, enrolled/registered, hired/recruited, held/hosted
"""
_ALIKE = {words[0]: words[1:] for words in (" ".join(group.split()).split("/") for group in _SYNONYMS.split(","))}
_REWORDABLE = regex.compile(r"(?<!\bnot? )\b(\L<words>)(s?)\b", words=list(_ALIKE))
_ORDER = regex.compile(
    r",? (?:(?:sorted|ordered) )?in (?:the )?(?<direction>de|a)scending order (?:of|by) "
    r"(?<key>(?:(?! and | then )[\w ])+)(?=[.?]?$)"
)
_ORDERINGS = {
    "de": (", highest {} first", ", from the highest {} to the lowest", " by {}, largest first", " by decreasing {}"),
    "a": (", lowest {} first", ", from the lowest {} to the highest", " by {}, smallest first", " by increasing {}"),
}
_DISTINCT = regex.compile(r"\b(?:distinct|different|unique) ")
_WITHOUT_REPEATS = (", without duplicates.", ", with no repeats.", ", each listed once.", ", leaving out duplicates.")
_SHARE_REWORDED, _SHARE_REOPENED, _SHARE_WITH_A_CLOSING = 0.5, 0.6, 0.15


def restyled(text: str, form: Form, rng: random.Random) -> str:
    """A text that means the same. The source's values stay as they are."""
    values = " ".join(value.text for value in form.values).lower()
    named = content_stems(form.plain)

    def reworded(match: regex.Match[str]) -> str:
        old, plural = match[1], match[2]
        # Where a source has both a price and a cost, the two are no synonyms.
        others = [word for word in _ALIKE[old] if not (content_stems(word) - content_stems(old)) & named]
        if old in values or not others or rng.random() >= _SHARE_REWORDED:
            return match[0]
        return _inflected(rng.choice(others), plural)

    text = _REWORDABLE.sub(reworded, text)
    if form.genre != "query":
        return text
    if order := _ORDER.search(text):
        ending = rng.choice(_ORDERINGS[order["direction"]]).format(order["key"])
        text = splice(text, (order.span(), ending))
    if "distinct" in form.plain and "count" not in form.plain and rng.random() < _SHARE_REWORDED:
        text = _DISTINCT.sub("", text).rstrip(".? ") + rng.choice(_WITHOUT_REPEATS)
    if rng.random() < _SHARE_REOPENED and (match := _OPENING.match(text)):
        opening, rest = rng.choice([*_STATEMENTS, *_QUESTIONS]), text[match.end() :].rstrip(".? ")
        closing = rng.choice(_CLOSINGS) if rng.random() < _SHARE_WITH_A_CLOSING else ""
        text = f"{opening} {rest}{closing}{'?' if opening in _QUESTIONS else '.'}"
    return text


def _inflected(word: str, plural: str) -> str:
    if plural and word.endswith("y") and word[-2] not in "aeo":
        return f"{word[:-1]}ies"
    return f"{word}es" if plural and word.endswith(("s", "ch", "x")) else word + plural
