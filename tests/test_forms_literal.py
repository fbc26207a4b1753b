"""Literal renderings. All sources here are model-written, but for the sample of Spider."""

import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_forms_execution import spider
from test_forms_mutations import PAIRS, vocabulary

from lfjax.errors import UserError
from lfjax.forms import gather_vocabulary, literal, mutations, problems, read

JOIN = "FROM boats b JOIN trips t ON t.boat_id = b.id"
RENDERINGS = {
    "SELECT name, age FROM singer WHERE country = 'France' ORDER BY age DESC": (
        "What are the names and ages of the singers whose country is France, from the highest age to the lowest?"
    ),
    "SELECT count(*) FROM concert WHERE year = 2014 OR year = 2015": "How many concerts have a year of 2014 or 2015?",
    "SELECT grade, count(*) FROM students GROUP BY grade": "For each grade, how many students are there?",
    f"SELECT b.name {JOIN} GROUP BY b.id ORDER BY count(*) DESC LIMIT 1": (
        "What is the name of the boat with the most trips?"
    ),
    f"SELECT b.name, t.price {JOIN} WHERE t.days > 2": (
        "What are the names of the boats that have a trip whose days are more than 2, along with the prices of those "
        "trips?"
    ),
    f"SELECT avg(b.crew) {JOIN}": (
        "What is the average crew of the boats that have a trip, counting each boat once per trip?"
    ),
    f"SELECT b.name {JOIN} WHERE b.crew > 2 OR t.days > 3": (
        "What are the names of the boats that have a trip, where the boat crew is more than 2 or the trip days are "
        "more than 3?"
    ),
    "SELECT b.name FROM boats b JOIN races r ON r.winner_id = b.id GROUP BY b.id HAVING count(*) >= 2": (
        "What are the names of the winner boats with at least 2 races?"
    ),
    "SELECT e.name, m.name FROM employees e JOIN employees m ON e.manager_id = m.id": (
        "What are the names of the employees, along with the names of their managers?"
    ),
    "SELECT b.name FROM boats b LEFT JOIN trips t ON t.boat_id = b.id AND t.days > 2 WHERE t.id IS NULL": (
        "What are the names of the boats that have no trip whose days are more than 2?"
    ),
    "SELECT b.name, count(t.id) FROM boats b LEFT JOIN trips t ON t.boat_id = b.id GROUP BY b.name": (
        "For each boat name, how many trips are there, including any boat with no trip?"
    ),
    "SELECT name FROM boats b WHERE NOT EXISTS (SELECT 1 FROM trips t WHERE t.boat_id = b.id)": (
        "What are the names of the boats that have no trips?"
    ),
    "SELECT name FROM boats WHERE (port = 'Oslo' OR crew > 3) AND price < 5": (
        "What are the names of the boats whose price is less than 5, and whose port is Oslo or whose crew is more "
        "than 3?"
    ),
    "SELECT name FROM boats WHERE port = 'Oslo' OR crew > 3 AND price < 5": (
        "What are the names of the boats whose port is Oslo, or whose crew is more than 3 and whose price is less "
        "than 5?"
    ),
    "SELECT name FROM boats WHERE NOT (port = 'Oslo' AND name LIKE 'A%')": (
        'What are the names of the boats whose port is not Oslo or whose name does not start with "A"?'
    ),
    "SELECT B0.NAME FROM BOAT AS B0 WHERE B0.PRICE > (SELECT AVG(B1.PRICE) FROM BOAT AS B1 WHERE B1.PORT = B0.PORT)": (
        "What are the names of the boats whose price is more than the average price of the boats with the same port?"
    ),
    "SELECT port FROM boats WHERE crew > 4 INTERSECT SELECT port FROM boats WHERE crew < 2": (
        "Which ports occur both among the boats whose crew is more than 4 and among the boats whose crew is less than"
        " 2?"
    ),
    "SELECT id FROM trips WHERE start_date > DATE('now', '-7 days')": (
        "What are the ids of the trips whose start date is later than 7 days ago?"
    ),
    "SELECT avg(n) FROM (SELECT port, count(*) AS n FROM boats GROUP BY port)": (
        "For each port, find the number of boats. What is the average number of boats of all the results?"
    ),
    "WITH big_boats AS (SELECT * FROM boats WHERE crew > 9) SELECT count(*) FROM big_boats": (
        "Find the full details of the boats whose crew is more than 9, and call these the big boats. How many big "
        "boats are there?"
    ),
    "SELECT CASE WHEN crew > 9 THEN 'big' ELSE 'small' END AS size FROM boats": (
        'For each of the boats, what is the size ("big" if the crew is more than 9; otherwise "small")?'
    ),
    "SELECT name, RANK() OVER (PARTITION BY port ORDER BY price DESC) FROM boats": (
        "For each of the boats, what are the name and the rank within the same port (from the highest price to the "
        "lowest)?"
    ),
    "SELECT DISTINCT ?x0 WHERE { ?x0 a actor . ?x0 edited M0 . ?x0 edited M1 }": "Which actor edited M0 and M1?",
    "SELECT count(*) WHERE { ?x0 a film . M1 directed ?x0 . M1 gender_is female }": (
        "Is it true that M1 is female, and is there a film that M1 directed?"
    ),
    "SELECT ?x WHERE { ?x a dbo:Film ; dbo:director dbr:Ada_Lee }": "Name every film whose director is Ada Lee.",
    "Alan_Bean | birthPlace | Wheeler,_Texas": "Alan Bean's birth place is Wheeler, Texas.",
    "Oslo | isPartOf | Norway ; Oslo | area | 454.0 (square kilometres)": (
        "Oslo is part of Norway. Oslo's area is 454.0 square kilometres."
    ),
    "name[The Anchor], eatType[pub], familyFriendly[no]": (
        "The Anchor's eat type is pub and it is not family friendly."
    ),
    "answer ( largest ( intersection ( city , loc_2 ( m0 ) ) ) )": "What is the largest city in m0?",
    "answer(J,(job(J),loc(J,C),const(C,'austin'),\\+req_exp(J)))": (
        "Which jobs are in austin and do not require experience?"
    ),
}
UNSAYABLE = [
    "Ada moved to Oslo.",
    "(s / sing-01 :ARG0 (i / i))",
    "DELETE FROM boats WHERE id = 3",
    "SELECT 1",
    "SELECT name, max(crew) FROM boats GROUP BY port",
    "SELECT name, max(crew) FROM boats",
    "SELECT soundex(name) FROM boats",
    "SELECT name FROM boats WHERE name LIKE 'A_a%'",
    "SELECT name FROM boats ORDER BY crew NULLS LAST",
    "SELECT TOP 5 PERCENT name FROM boats ORDER BY crew",
    "SELECT DISTINCT ON (port) name FROM boats",
    "SELECT port, count(*) FROM boats GROUP BY ROLLUP (port)",
    "SELECT sum(price) OVER (ORDER BY day ROWS 2 PRECEDING) FROM trips",
    "SELECT b.name FROM boats b, trips t",
    "SELECT b.name FROM boats b FULL JOIN trips t ON t.boat_id = b.id",
    "SELECT count(*) FROM boats b LEFT JOIN trips t ON t.boat_id = b.id",
    "SELECT b.name FROM boats b LEFT JOIN trips t ON t.boat_id = b.id WHERE t.price IS NULL",
    "SELECT name FROM boats WHERE a1 = 1 AND (b1 = 2 OR (c1 = 3 AND (d1 = 4 OR e1 = 5)))",
    "WITH RECURSIVE r AS (SELECT id FROM boats UNION ALL SELECT id FROM r) SELECT id FROM r",
    "SELECT ?x WHERE { ?x wdt:P31 wd:Q5 }",
    "SELECT ?x WHERE { ?x a dbo:Film OPTIONAL { ?x dbo:director dbr:Ada } }",
    "SELECT ?x WHERE { ?x dbo:spouse ?y . ?y dbo:child ?z . ?z dbo:teacher ?x }",
    "request(area; food=Thai)",
    "answer ( frobnicate ( city ) )",
]


@pytest.mark.parametrize(("source", "text"), RENDERINGS.items())
def test_a_source_is_said_in_full_and_passes_the_exact_check(source, text):
    assert literal(source) == text
    assert problems(source, text) == []


@pytest.mark.parametrize("source", UNSAYABLE)
def test_what_the_rules_cannot_say_surely_is_none(source):
    assert literal(source) is None


@pytest.mark.parametrize(("source", "text"), PAIRS + list(RENDERINGS.items()))
def test_a_source_and_its_mutants_are_said_differently(source, text):
    said = literal(source)
    for mutation in mutations(source, text, vocabulary(), count=8):
        assert said is None or literal(mutation.source) != said


def test_a_given_language_is_used():
    assert literal("SELECT name FROM boats", language="text") is None
    with pytest.raises(UserError, match="sql"):
        literal("SELECT name FROM boats", language="sqll")


@pytest.mark.parametrize("count", [200, 100_000])
def test_a_huge_source_is_none(count):
    assert literal("SELECT name FROM boats WHERE " + " AND ".join(["crew > 1"] * count)) is None


@given(st.sampled_from(list(RENDERINGS) + UNSAYABLE), st.integers(0, 40), st.integers(1, 3))
def test_a_source_with_words_cut_out_raises_nothing(source, start, length):
    words = source.split()
    start %= len(words)
    text = literal(" ".join(words[:start] + words[start + length :]))
    assert text is None or text.endswith((".", "?"))


@pytest.mark.slow
def test_rendering_imports_no_jax():
    code = "import sys; from lfjax import forms; assert forms.literal('SELECT a FROM b'); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.data
def test_spider_s_queries_are_said_and_told_from_their_mutants():
    questions = {row["query"]: row["SpiderQuestion"] for row in spider("train_spider.json")}
    pairs = random.Random(1).sample(list(questions.items()), 300)
    words = gather_vocabulary(pairs)
    said = {query: text for query, _ in pairs if (text := literal(query))}
    flagged = [(query, text) for query, text in said.items() if problems(query, text)]
    mutants = [(query, one.source) for query in said for one in mutations(query, questions[query], words, count=4)]
    alike = [(query, read(mutant).plain) for query, mutant in mutants if literal(mutant) == said[query]]
    print(f"{len(said)} of {len(pairs)} said, {len(flagged)} flagged, {len(alike)} of {len(mutants)} mutants alike")
    assert len(said) >= 0.9 * len(pairs)
    assert flagged == []
    assert alike == []
