"""Mutations of sources and of texts. All pairs here are model-written."""

import functools
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_forms_check import ODD

from lfjax.forms import LANGUAGES, gather_vocabulary, mutations, problems, read, text_mutations

PAIRS = [
    (
        "SELECT name, colour FROM boats WHERE port = 'Oslo' AND crew > 3 ORDER BY price DESC LIMIT 5",
        "Give the name and colour of the 5 boats with the highest price that are in Oslo and have more than 3 crew.",
    ),
    ("SELECT avg(weight) FROM boats WHERE port = 'Bergen'", "What is the average weight of boats in Bergen?"),
    (
        "SELECT TOP 2 [hull] FROM boats WHERE [maker] = 'Tern' ORDER BY [year]",
        "Give the hull of the 2 oldest boats by Tern.",
    ),
    ("SELECT name FROM ports EXCEPT SELECT port FROM boats", "Which ports have no boat?"),
    (
        "SELECT count(*) WHERE { ?x0 married_to M1 . ?x0 nationality_is French . ?x0 edited M0 }",
        "Did M1 's French spouse edit M0",
    ),
    ("SELECT DISTINCT ?x0 WHERE { ?x0 nationality_is Dutch . ?x0 founded M2 }", "What Dutch person founded M2"),
    (
        '(b / buy-01 :ARG0 (p / person :name (n / name :op1 "Ada")) :ARG1 (b2 / boat :quant 3) :location (p2 / port))',
        "Ada bought three boats in the port.",
    ),
    (
        '(s / sing-01 :polarity - :ARG0 (p / person :name (n / name :op1 "Eve")) :time (n2 / night))',
        "Eve did not sing at night.",
    ),
    (
        "Ada | teacher | Eve ; Ada | spouse | Bob ; Ada | height | 1.68",
        "Ada, who is 1.68 m tall, is Eve's pupil and Bob's wife.",
    ),
    ("<S> Ida <P> teacher <O> Max <S> Ida <P> award <O> Gold Oar", "Ida was taught by Max and won the Gold Oar."),
    ("name[The Anchor], area[riverside], familyFriendly[no]", "The Anchor is a place for adults at the riverside."),
    ("inform(name='Aria'; food='Thai'; area='north')", "Aria serves Thai food in the north."),
    ("answer ( largest ( intersection ( city , loc_2 ( m0 ) ) ) )", "what is the largest city in m0"),
    ("answer ( count ( intersection ( river , next_to_2 ( m1 ) ) ) )", "how many rivers are next to m1"),
    ("answer(J,(job(J),loc(J,C),const(C,'austin'),language(J,L),const(L,'lisp')))", "show lisp jobs in austin"),
    ("answer(A,(job(A),loc(A,B),const(B,'dallas'),req_exp(A,E),const(E,5)))", "jobs in dallas that require 5 years"),
    ("Im Jahr 1998 zog Ada nach Oslo.", "In 1998 Ada moved to Oslo."),
    ("Eve moved to Bergen, where she built wooden boats.", "Eve zog nach Bergen, wo sie hölzerne Boote baute."),
]


@functools.cache
def vocabulary():
    return gather_vocabulary(PAIRS)


def every(mutate, source, text):
    return mutate(source, text, vocabulary(), count=1000)


def plains(source, text):
    return {read(mutation.source).plain for mutation in every(mutations, source, text)}


@pytest.mark.parametrize(("source", "text"), PAIRS)
def test_a_mutant_is_in_its_language_and_says_what_is_wrong(source, text, caplog):
    assert problems(source, text) == []
    with caplog.at_level(logging.DEBUG, "lfjax.forms.mutation"):
        found = every(mutations, source, text)
    assert found
    assert not [record for record in caplog.records if record.name == "lfjax.forms.mutation"]
    for kind, mutant, problem, span in found:
        assert read(mutant).language == read(source).language
        assert read(mutant).plain != read(source).plain
        assert problem.kind == {"add": "missing", "drop": "invented"}.get(kind.split()[0], "changed")
        assert problem.source in read(mutant).plain
        assert problem.text == (text[span[0] : span[1]] if span else "")
        assert problem.text if problem.kind == "invented" else problem.source


@pytest.mark.parametrize(("source", "text"), PAIRS)
def test_a_mutated_text_undoes_itself_exactly(source, text):
    for mutation in every(text_mutations, source, text):
        assert mutation.text != text
        assert mutation.undone() == text
        assert mutation.problem.text in mutation.text[slice(*mutation.span)]


def test_every_kind_of_text_mutation_is_made():
    kinds = {mutation.kind for pair in PAIRS for mutation in every(text_mutations, *pair)}
    of_words = {"antonym", "negation", "number", "name", "qualifier", "word", "exchange", "connective"}
    assert kinds == {*of_words, "drop phrase", "add phrase"}


def test_a_query_has_each_of_its_parts_mutated():
    found = {(mutation.kind, *mutation.problem[1:]) for mutation in every(mutations, *PAIRS[0])}
    assert found >= {
        ("flip comparison", "crew less than 3", "more than"),
        ("shift bound", "crew at least 3", "more than"),
        ("flip order", "price ascending", "highest"),
        ("flip negation", 'port is not "Oslo"', "Oslo"),
        ("flip connective", "or", "and"),
        ("swap value", 'port is "Bergen"', "Oslo"),
        ("drop column", "", "colour"),
        ("drop condition", "", "Oslo"),
        ("drop limit", "", "5"),
        ("add condition", 'maker is "Tern"', ""),
    }


@pytest.mark.parametrize(
    ("source", "text", "harmless"),
    [
        ("SELECT count(id) FROM boats", "How many boat ids are there?", "count of weight"),
        ("SELECT DISTINCT id FROM boats", "List the distinct ids of boats.", "select id from boats"),
        ("SELECT name FROM boats ORDER BY weight", "List the boats by weight.", "descending"),
        ("SELECT name FROM boats WHERE year = 2014 OR year = 2015", "Boats of 2014 or 2015?", "2014 and"),
        ("SELECT name FROM boats WHERE crew >= 3", "Which boats have more than 3 crew?", "more than 3"),
        ("SELECT name, colour FROM boats", "List the names of the boats.", "select name from"),
        ("SELECT weight FROM boats", "Give each boat's weight and colour.", "colour"),
        ("SELECT sum(crew) FROM boats", "What is the total number of crew?", "count"),
        (
            "SELECT b.hull FROM boats b, ports p WHERE b.port_id = p.id",
            "Give the hull of boats with a port id.",
            "port id",
        ),
        (*PAIRS[4], "M1 married to x0"),
        (*PAIRS[8], "Bob | spouse | Ada"),
        (*PAIRS[14], 'language "austin"'),
        ("(m / marry-01 :ARG0 (k / king) :ARG1 (q / queen))", "The king married the queen.", ":arg1 king"),
    ],
)
def test_a_change_that_the_text_may_still_fit_is_no_mutation(source, text, harmless):
    assert not [plain for plain in plains(source, text) if harmless in plain]


def test_filler_is_never_dropped():
    text = "List the boats in Oslo for me, if you would be so kind, from the database."
    found = every(text_mutations, "SELECT name FROM boats WHERE port = 'Oslo'", text)
    dropped = [mutation.original for mutation in found if mutation.kind == "drop phrase"]
    assert dropped
    assert all("Oslo" in phrase for phrase in dropped)


@pytest.mark.parametrize("mutate", [mutations, text_mutations])
def test_a_seed_fixes_the_mutations_whatever_the_order_of_the_pairs(mutate):
    first = mutate(*PAIRS[0], vocabulary(), seed=1)
    assert len({mutation.kind for mutation in first}) == 4
    assert mutate(*PAIRS[0], gather_vocabulary(PAIRS[::-1]), seed=1) == first
    assert mutate(*PAIRS[0], vocabulary(), seed=2) != first


@given(ODD, ODD, st.sampled_from([None, *LANGUAGES]))
def test_odd_input_gives_mutations_or_none(source, text, language):
    known = gather_vocabulary([(source, text), PAIRS[-1]], language)
    assert all(mutation.source != source for mutation in mutations(source, text, known, language=language))
    assert all(mutation.undone() == text for mutation in text_mutations(source, text, known, language=language))
