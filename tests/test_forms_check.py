"""The check that needs no model. All sources and texts here are model-written."""

import datetime
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lfjax.data.public import load_public
from lfjax.errors import UserError
from lfjax.forms import LANGUAGES, Problem, problems, read
from lfjax.forms.numbers import numbers_in


def where(condition):
    return f"SELECT name FROM boats WHERE {condition}"


TRIPLES = "Ada_Quill | birthDate | 1931-04-09 ; Ada_Quill | nationality | United_States ; Ada_Quill | height | 1.68"
CFQ = (
    "SELECT count(*) WHERE { ?x0 married_to M1 . FILTER ( ?x0 != M1 ) . ?x0 nationality_is French . M0 edited_by ?x0 }"
)
AMR = '(b / buy-01 :ARG0 (p / person :name (n / name :op1 "Ada")) :ARG1 (b2 / boat :quant 3))'
JOBS = "answer(J,(job(J),loc(J,C),const(C,'austin'),\\+ (language(J,L),const(L,'c++'))))"
E2E = "name[The Anchor], area[riverside], familyFriendly[no], customer rating[3 out of 5]"

FAITHFUL = [
    (where("crew = 3"), "Which boats have a crew of three?"),
    (where("berth = 3"), "Which boat is in the third berth?"),
    (where("berth = 21"), "Which boat is in the 21st berth?"),
    (where("price > 1000"), "Which boats cost more than $1,000?"),
    (where("price > 1000"), "Which boats cost over a thousand?"),
    (where("price > 1500000"), "Which boats cost more than 1.5 million?"),
    (where("price > 60000"), "Which boats cost 60k+?"),
    (where("price < 2350"), "Which boats cost under two thousand three hundred and fifty?"),
    (where("discount > 0.15"), "Which boats are more than 15% off?"),
    (where("depth < -5"), "Which boats lie deeper than minus five?"),
    (where("crew > 2"), "Which boats have at least 3 in their crew?"),
    (where("crew >= 2"), "Which boats have more than one in their crew?"),
    (where("crew >= 4"), "Which boats have no fewer than four in their crew?"),
    (where("year > 2013"), "Which boats were built in 2014 or later?"),
    (where("year BETWEEN 1990 AND 1999"), "Which boats were built in the 1990s?"),
    (where("year BETWEEN 2010 AND 2015"), "Which boats were built in 2010-2015?"),
    (where("crew IN (2, 3, 4)"), "Which boats have a crew of 2,3,4?"),
    (where("sunk = 0"), "Which boats are not sunk?"),
    (where("insured = 'T'"), "Which boats are insured?"),
    (where("sold = '2021-03-04'"), "Which boats were sold on the fourth of March, 2021?"),
    (where("sold = '2021-03-04'"), "Which boats were sold on 4/3/21?"),
    (where("sold = '2021-03-04 00:00:00'"), "Which boats were sold on Mar. 4th 2021?"),
    (where("sold > '2021-03-04 14:30:00'"), "Which boats were sold after 2:30 pm on 4 March 2021?"),
    (where("sold BETWEEN '2020-01-01' AND '2020-12-31'"), "Which boats were sold in 2020?"),
    (where("sold >= '2020-01-01' AND sold < '2021-01-01'"), "Which boats were sold in 2020?"),
    (where("sold >= '2020-03-01' AND sold < '2020-04-01'"), "Which boats were sold in March 2020?"),
    (where("sold LIKE '2020-03%'"), "Which boats were sold in March 2020?"),
    (where("MONTH(sold) = 6"), "Which boats were sold in June?"),
    (where("sold > now() - INTERVAL '7 days'"), "Which boats were sold in the last week?"),
    (where("owner_sex = 'F'"), "Which boats are owned by women?"),
    (where("country = 'USA'"), "Name the American boats."),
    (where("country = 'DE'"), "Name the boats from Germany."),
    (where("country = 'Netherlands'"), "Name the Dutch boats."),
    (where("state = 'TX'"), "Name the boats in Texas."),
    (where("status = 'in_repair'"), "Which boats are being repaired?"),
    (where("maker = 'Tern Marine Company'"), "Which boats did Tern make?"),
    (where("name LIKE '%gull%'"), "Which boats have Gull in their name?"),
    (where("name LIKE 'S%'"), "Which boats have a name that starts with the letter S?"),
    (where('port = "Århus"'), "Which boats are in Arhus?"),
    (where("port <> 'Oslo'"), "Which boats are outside Oslo?"),
    (where("owner IS NOT NULL"), "Which boats have an owner?"),
    (where("port = 'Munich' AND crew = 3"), "Welche Boote in München haben drei Mann Besatzung?"),
    (where("price > 1500"), "哪些船的价格超过1500元"),
    ("SELECT name FROM boats ORDER BY age DESC LIMIT 1", "Which boat is the oldest?"),
    ("SELECT name FROM boats ORDER BY build_date LIMIT 1", "Which boat is the oldest?"),
    ("SELECT name FROM boats ORDER BY rank LIMIT 1", "Which boat has the highest rank?"),
    ("SELECT name FROM boats ORDER BY price", "List the boats from the cheapest to the most expensive."),
    ("SELECT name, sex, maker FROM boats", "Give each boat's name, gender and manufacturer."),
    ("SELECT T1.name FROM boats T1 JOIN ports T2 ON T1.port_id = T2.id GROUP BY 1", "Name the boats in a port."),
    ("SELECT round(avg(price), 2) FROM boats", "What is the mean price of a boat?"),
    (where("trip_minutes >= 120"), "Which boats take two hours or more?"),
    (where("weight > 2.5"), "Which boats weigh more than two and a half tons?"),
    (where("leaves > '17:00'"), "Which boats leave after 5 pm?"),
    (where("sold > '2019-12-31'"), "Which boats were sold in 2020 or later?"),
    (where("sold >= '2023-04-01' AND sold < '2023-07-01'"), "Which boats were sold in the second quarter of 2023?"),
    ("SELECT name FROM boats ORDER BY price LIMIT 1", "Which is the most affordable boat?"),
    ("SELECT name FROM boats ORDER BY year LIMIT 1", "Which boat has served the longest?"),
    ("SELECT name FROM boats ORDER BY price LIMIT 10 OFFSET 10", "Show the boats ranked 11 to 20 by price."),
    ("UPDATE boats SET price = price * 1.1 WHERE id = 7", "Raise the price of boat 7 by 10%."),
    ("人口は3万5000人です。", "The population is 35,000."),
    (TRIPLES, "The American Ada Quill, born on April 9, 1931, is 168 cm tall."),
    ("Oslo | population | 709037", "About 709,000 people live in Oslo."),
    (CFQ, "Did M1 's French spouse edit M0"),
    ("SELECT ?x WHERE { wd:Q42 wdt:P19 ?x }", "Where was Douglas Adams born?"),
    (AMR, "Ada bought three boats."),
    (JOBS, "which jobs in austin do not use c++"),
    (E2E, "The Anchor, by the river, is for adults and is rated 3 out of 5."),
    ("Der Preis ist am 16.3. auf 1.500,50 Euro gestiegen.", "On March 16 the price rose to 1,500.50 euros."),
    ("Es kamen zwanzig Gäste um 18 Uhr.", "20 guests came at 6 p.m."),
    ("Sie zahlte 2,5 Mio. Euro.", "She paid 2.5 million euros."),
    ("وُلد عام ١٩٨٤", "He was born in 1984."),
]

UNFAITHFUL = [
    (where("crew = 3"), "Which boats have a crew of four?", ("changed", "crew is 3", "four")),
    (where("crew = 3"), "Which boats have a crew of 30?", ("changed", "crew is 3", "30")),
    (where("crew = 3"), "Which boats have a crew?", ("missing", "crew is 3", "")),
    (where("crew = 3"), "Which boats have a crew of over 3?", ("changed", "crew is 3", "over 3")),
    (where("crew > 3"), "Which boats have fewer than 3 crew?", ("changed", "crew more than 3", "fewer than 3")),
    (where("crew > 3"), "Which boats have 3 or more crew?", ("changed", "crew more than 3", "3 or more")),
    (where("year < 1980"), "Which boats were built in 1980?", ("changed", "year less than 1980", "1980")),
    (where("price = 1500000"), "Which cost 1.5 billion?", ("changed", "price is 1500000", "1.5 billion")),
    (where("depth = -5"), "Which boats have a depth of 5?", ("changed", "depth is -5", "5")),
    (where("sold = '2021-03-04'"), "Sold on 3 April 2021?", ("changed", 'sold is "2021-03-04"', "3 April 2021")),
    (where("owner_sex = 'F'"), "Which boats do men own?", ("changed", 'owner sex is "F"', "men")),
    (where("owner_sex = 'male'"), "Which have a female owner?", ("changed", 'owner sex is "male"', "female")),
    (where("country = 'Austria'"), "Name boats of Australia.", ("changed", 'country is "Austria"', "Australia")),
    (where("country = 'US'"), "Show us the boats.", ("missing", 'country is "US"', "")),
    (where("port = 'New York'"), "Name boats in New Haven.", ("changed", 'port is "New York"', "New Haven")),
    (where("port != 'Oslo'"), "Which boats are in Oslo?", ("missing", 'port is not "Oslo"', "")),
    (where("port = 'Oslo'"), "Which boats are not in Oslo?", ("invented", "", "not")),
    (where("name LIKE '%gull%'"), "Which names end with gull?", ("changed", 'name contains "gull"', "end with")),
    ("SELECT name FROM boats", "Name the boats built in 1999.", ("invented", "", "1999")),
    ("SELECT name FROM boats", "Name the boats in Oslo.", ("invented", "", "Oslo")),
    ("SELECT name FROM boats ORDER BY age LIMIT 1", "Which is the oldest?", ("changed", "age ascending", "oldest")),
    ("SELECT name FROM boats ORDER BY age", "Name the boats.", ("missing", "age ascending", "")),
    ("SELECT name FROM boats ORDER BY age LIMIT 3", "Name the youngest boats.", ("missing", "first 3", "")),
    ("SELECT avg(price) FROM boats", "What is the price of the boats?", ("missing", "average price", "")),
    ("SELECT name, colour FROM boats", "What are the names of the boats?", ("missing", "colour", "")),
    (TRIPLES, "Ada Quill of the USA was born on 9 April 1931.", ("missing", "Ada Quill | height | 1.68", "")),
    (where("sold < '2000-01-01'"), "Sold after 2000?", ("changed", 'sold before "2000-01-01"', "after 2000")),
    (where("leaves = '09:30'"), "Which leave at 9:45?", ("changed", 'leaves is "09:30"', "45")),
    (where("class = 'A'"), "Which boats have a class of B?", ("missing", 'class is "A"', "")),
    ("Ada | spouse | Bob Stone", "Ada is married to Bob Marsh.", ("invented", "", "Bob Marsh")),
    (CFQ, "Did M2 's French spouse edit M0", ("changed", "x0 married to M1", "M2")),
    (AMR, "Then Eve bought three boats.", ("changed", 'person "Ada"', "Eve")),
    (JOBS, "which jobs in austin do not use c", ("missing", 'language "c++"', "")),
    ("answer ( population_1 ( m0 ) )", "how many live in m1", ("changed", "population of m0", "m1")),
    (E2E, "The Anchor is for adults and is rated 3 out of 5.", ("missing", "area: riverside", "")),
    (E2E, "The Anchor, by the river, is rated 1 out of 5.", ("invented", "", "1")),
    ("Es kamen 250 Gäste.", "520 guests came.", ("changed", "250", "520")),
    ("Es kamen 25 Gäste.", "52 guests came.", ("changed", "25", "52")),
    ("They met Ada in the spring.", "In spring they met Eve.", ("invented", "", "Eve")),
]


@pytest.mark.parametrize(("source", "text"), FAITHFUL)
def test_a_value_in_other_words_is_no_problem(source, text):
    assert problems(source, text) == []


@pytest.mark.parametrize(("source", "text", "problem"), UNFAITHFUL)
def test_an_error_is_named_with_its_part_and_its_words(source, text, problem):
    assert problems(source, text) == [Problem(*problem)]


def test_the_context_is_no_invention_and_may_explain_a_code():
    source, text = where("status = 3"), "Which boats of Tern Marine are moored, as of 2019?"
    assert {problem.text for problem in problems(source, text)} == {"Tern Marine", "2019"}
    assert problems(source, text, "The 2019 fleet of Tern Marine. Status 2 means sunk; status 3 means moored.") == []
    assert problems(source, "Which boats are sunk?", "Status 2 means sunk; status 3 means moored.") != []


@pytest.mark.parametrize("name", ["Tromsø Café", "Đà Nẵng", "서울", "Ёлкино"])
@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_composed_and_decomposed_letters_are_the_same(name, forms):
    in_source, in_text = (unicodedata.normalize(form, name) for form in forms)
    assert problems(where(f"port = '{in_source}'"), f"Which of the boats are in {in_text}?") == []
    assert problems(where(f"port = '{in_source}'"), "Which of the boats are in port?") != []


@given(st.integers(2, 10**12), st.sampled_from(["{}", "{:,}", "{:,}.00", "${:,}"]))
def test_a_number_is_read_as_python_writes_it(number, spelling):
    text = f"Which boats cost {spelling.format(number)}?"
    assert problems(where(f"price = {number}"), text) == []
    assert [problem.kind for problem in problems(where(f"price = {number + 1}"), text)] == ["changed"]


@given(
    st.dates(datetime.date(1900, 1, 2), datetime.date(2090, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%B %d, %Y", "%b %d %Y", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y"]),
)
def test_a_date_is_read_as_strftime_writes_it(date, spelling):
    text = f"Which boats were sold on {date.strftime(spelling)}?"
    assert problems(where(f"sold = '{date}'"), text) == []
    assert problems(where(f"sold = '{date + datetime.timedelta(1)}'"), text) != []


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("twenty-first", [21]),
        ("one hundred and five", [105]),
        ("two million three hundred thousand", [2_300_000]),
        ("half a million", [500_000]),
        ("two dozen", [24]),
        ("between two and three", [2, 3]),
        ("between one hundred and two hundred", [100, 200]),
        ("between one thousand and five thousand", [1000, 5000]),
        ("one two", [1, 2]),
    ],
)
def test_number_words(words, values):
    assert [number.readings[0] for number in numbers_in(words) if words[number.start :] != "half a million"] == values


def test_an_empty_text_lacks_everything():
    assert problems("SELECT name FROM boats", " ") == [Problem("missing", "select name from boats", "")]


def test_an_unknown_language_is_refused_with_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'sparql'"):
        problems("x", "y", language="sparkle")


PIECES = ["SELECT ", " FROM ", " WHERE ", "(", ")", "{", "}", "[", "]", "'", '"', " | ", " ; ", ",", "=", " / ", ":a ",
          "x", "?x", "M0", "1", "1e99", "0,0", ".", "-", "\n", "\\+", "٣", "²", "\u0301", "\x00",
          "May", "million", " "]  # fmt: skip
ODD = st.one_of(st.text(max_size=30), st.lists(st.sampled_from(PIECES), max_size=20).map("".join))


@given(ODD, ODD, st.sampled_from([None, *LANGUAGES]))
@example("SELECT " + "(" * 500 + "1" + ")" * 500, "1", None)
@example("f(" * 500 + ")" * 500, "9" * 400, None)
def test_odd_input_gets_an_answer_about_its_own_words(source, text, language):
    assert read(source, language).language in LANGUAGES
    assert all(problem.text in text for problem in problems(source, text, text, language))


@pytest.mark.slow
def test_a_sentence_is_checked_without_importing_a_parser_or_jax():
    code = (
        "import sys, lfjax.forms as f; f.problems('Hello', 'Hi'); print({'jax', 'sqlglot', 'penman'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.data
@pytest.mark.parametrize("name", ["webnlg/2020", "geoquery/standard", "jobs/standard", "amr/little-prince"])
def test_few_references_of_a_public_set_are_flagged(name):
    rows = load_public(name)["train"]
    assert len({read(row.source).language for row in rows}) == 1
    assert sum(bool(problems(row.source, row.references[0])) for row in rows) <= 0.05 * len(rows)
