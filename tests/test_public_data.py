import functools
import hashlib
import http.server
import threading

import pytest

from lfjax.data.public import cfq, files, geoquery, load_public
from lfjax.errors import UserError


@pytest.mark.parametrize(
    ("funql", "question", "source", "reference"),
    [
        (
            "answer(river(loc_2(countryid('usa'))))",
            "Give us rivers of the United States .",
            "answer ( intersection ( river , loc_2 ( m0 ) ) )",
            "give us rivers of the m0",
        ),
        (
            "answer(largest_one(area_1(lake(all))))",
            "Which lake 's biggest ?",
            "answer ( largest_one ( area_1 , lake ) )",
            "which lakes biggest",
        ),
        (
            "answer(most(state(loc_1(lake(all)))))",
            "Most lakes ?",
            "answer ( most ( state , loc_1 , lake ) )",
            "most lakes",
        ),
        (
            "answer(f(stateid('virginia'),stateid('west virginia')))",
            "Virginia or West Virginia ?",
            "answer ( f ( m1 , m0 ) )",
            "m1 or m0",
        ),
    ],
)
def test_geoquery_is_respelt_as_in_the_paper(funql, question, source, reference):
    assert geoquery.respell(funql, question) == (source, reference)


def test_freebase_identifiers_are_replaced_whole_in_either_spelling():
    short = "SELECT count(*) WHERE { M0 a film . M0 directed_by ?x0 . ?x0 gender_is female }"
    assert cfq.shorten("SELECT count ( * ) WHERE { M0 a film.film . M0 film.film.directed_by ?x0 . ?x0 people.person.gender m_02zsn }") == short  # fmt: skip  # noqa: E501
    assert cfq.shorten("SELECT count(*) WHERE {\nM0 a ns:film.film .\nM0 ns:film.film.directed_by ?x0 .\n?x0 ns:people.person.gender ns:m.02zsn\n}") == short  # fmt: skip  # noqa: E501


def test_a_download_is_kept_only_if_its_checksum_matches(tmp_path, monkeypatch):
    (tmp_path / "served").write_text("content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        monkeypatch.setenv("LFJAX_DATA", str(tmp_path / "data"))
        monkeypatch.setitem(files.PINS, "set/good", {"url": url, "sha256": hashlib.sha256(b"content").hexdigest()})
        monkeypatch.setitem(files.PINS, "set/bad", {"url": url, "sha256": "0" * 64})
        assert files.public_file("set/good").read_text() == "content"
        with pytest.raises(UserError, match="LFJAX_DATA"):
            files.public_file("set/bad")
        server.shutdown()
    assert [path.name for path in (tmp_path / "data/set").iterdir()] == ["good"]


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\ncont",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\ncont",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\ncont",
        b"HTTP/1.0 200 OK\r\n\r\ncont",
        b"HTTP/1.1 503 Busy\r\n\r\n",
    ],
    ids=range(6),
)
def test_a_download_that_keeps_breaking_is_one_message_and_leaves_no_file(answer, tmp_path, monkeypatch):
    class Breaking(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(answer)

    with http.server.HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        pin = {"url": f"http://127.0.0.1:{server.server_port}/a", "sha256": hashlib.sha256(b"content").hexdigest()}
        monkeypatch.setenv("LFJAX_DATA", str(tmp_path))
        monkeypatch.setitem(files.PINS, "set/file", pin)
        with pytest.raises(UserError, match=r"Cannot download .* Save it as"):
            files.public_file("set/file")
        server.shutdown()
    assert not list((tmp_path / "set").iterdir())


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("geoquery/standard", {"train": 600, "test": 280}),
        ("geoquery/query", {"train": 441, "test": 439}),
        ("jobs/standard", {"train": 500, "test": 140}),
        ("cfq/mcd1", {"train": 95_743, "dev": 11_968, "test": 11_968}),
        ("webnlg/2020", {"train": 1601, "test": 178}),
        ("webnlg/unseen", {"train": 315, "test": 178}),
        ("spider/standard", {"train": 7000, "test": 1034}),
        ("amr/little-prince", {"train": 1274, "dev": 145, "test": 143}),
        ("amr/bio", {"dev": 500, "test": 500}),
        ("kashmiri/seed", {"train": 6193}),
        ("kashmiri/flores", {"dev": 997, "test": 1012}),
    ],
)
def test_each_set_has_its_published_size(name, sizes):
    splits = load_public(name)
    assert {split: len(rows) for split, rows in splits.items()} == sizes
    assert all(row.references for rows in splits.values() for row in rows)
    if name == "cfq/mcd1":
        tokens = {token for rows in splits.values() for row in rows for token in row.source.split()}
        assert set(cfq.FREEBASE.values()) <= tokens
        assert not [token for token in tokens if "ns:" in token or ("." in token and token != ".")]


@pytest.mark.data
def test_flan_t5_loses_no_character_of_kashmiri():
    from lfjax.models.checkpoint import find_checkpoint
    from lfjax.models.vocabulary import Vocabulary

    vocabulary = Vocabulary(find_checkpoint("google/flan-t5-small", "model", ["t5"]))
    for row in load_public("kashmiri/flores")["dev"]:
        assert vocabulary.decode(vocabulary.encode(row.source)) == row.source


@pytest.mark.data
def test_the_pinned_checksums_are_those_of_the_files():
    for name, pin in files.PINS.items():
        if name.endswith(".tar.gz") and (files.data_folder() / "kashmiri/flores200.zip").exists():
            continue  # the zip takes the archive's place
        assert hashlib.sha256(files.public_file(name).read_bytes()).hexdigest() == pin["sha256"], name


@pytest.mark.data
def test_geoquery_has_the_pairs_that_the_paper_prints():
    pairs = {(row.source, row.references[0]) for rows in load_public("geoquery/standard").values() for row in rows}
    assert ("answer ( intersection ( river , traverse_2 ( m0 ) ) )", "what rivers run through m0") in pairs
    assert ("answer ( count ( intersection ( state , loc_2 ( m0 ) ) ) )", "how many states are in the m0") in pairs
    assert ("answer ( intersection ( state , capital_2 ( m0 ) ) )", "what states capital is m0") in pairs
