from xml.sax.saxutils import escape

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait.errors import InputError
from plait.formats import read_queries
from plait.types import Query

QUERIES = [Query("tidal power", "51"), Query("wind & farms", "52")]
TIPSTER = """<top>
<head> Tipster Topic Description
<num> Number:  051
<dom> Domain: Energy
<title> Topic:  tidal
power

<desc> Description:
Plants that use tides.
<narr> Narrative
Costs < $5 are relevant.
<fac> Factor(s):
<nat> Nationality: any
</fac>
<def> Definition(s):
</top>

<top>
<num> Number: 052
<title> Topic: wind & farms
<desc> Description: Turbines at sea.
<narr> Narrative: Any size.
</top>
"""
COVID = """<topics task="example">
<topic number="51"><query>tidal power</query><question>How do tides give power?</question></topic>
<topic number="52"><query>wind &amp; farms</query><question>Where are they?</question></topic>
</topics>"""


@pytest.mark.parametrize(
    "content",
    [
        TIPSTER,
        TIPSTER.replace("\n", "\r\n"),
        TIPSTER.replace("\n", "\r"),
        "\ufeffEnergy topics\n\n" + TIPSTER.replace("</top>", ""),
        "<TOP><NUM>51</NUM><TITLE>tidal power</TITLE></TOP><TOP><NUM>52<TITLE>wind &amp; farms</TOP>",
        "<top>\n<num> Number: MB051 </num>\n<query> tidal power </query>\n<querytime>1</querytime>\n</top>\n"
        "<top>\n<num> Number: MB052 </num>\n<query> wind & farms </query>\n</top>\n",
        '<top lang="en">\n<num> C051 </num>\n<EN-title> tidal power </EN-title>\n</top>\n'
        '<top lang="en">\n<num> C052 </num>\n<EN-title> wind & farms </EN-title>\n</top>\n',
        COVID,
        COVID.encode().replace(
            b"<topics", b'<?xml version="1.0" encoding="ISO-8859-1"?><!-- \xe9 --><topics'
        ),
        '<!DOCTYPE topics SYSTEM "absent.dtd" [<!ELEMENT topics (topic*)>]>\n' + COVID,
        COVID.replace('task="example"', 'xmlns="urn:example"'),
        "\n".join(COVID.splitlines()[1:-1]),
        '<topics><topic number="51">tidal power</topic><topic number="52">wind &amp; farms</topic></topics>',
        "<parameters><query><number>51</number><text>tidal power</text></query>"
        "<query><number>52</number><text><![CDATA[wind & farms]]></text></query></parameters>",
        "<top>\n<num> Number: 51\n<desc> Description:\ntidal power\n</top>\n"
        "<top>\n<num> Number: 52\n<desc> Description:\nwind & farms\n</top>\n",
        "51:tidal power\n52:wind & farms\n",
        "51:1:tidal power\n52:4:wind & farms\n",
    ],
)
def test_read_queries_topic_layouts_return_same_queries(write_file, content):
    assert read_queries(write_file("topics.51-100.gz", content)) == QUERIES


@pytest.mark.parametrize(
    ("content", "query_field", "expected"),
    [
        (TIPSTER, "description", "Plants that use tides."),
        (TIPSTER, "narr", "Costs < $5 are relevant."),
        (TIPSTER, ["title", "desc"], "tidal power Plants that use tides."),
        (COVID, "question", "How do tides give power?"),
        (COVID, "title", "tidal power"),
        ("qid,query,rewrite\n51,tides,tidal power\n", "rewrite", "tidal power"),
        ('{"_id": "51", "text": "a", "metadata": {"narrative": "b"}}\n', "narrative", "b"),
    ],
)
def test_read_queries_query_field_selects_text(write_file, content, query_field, expected):
    name = "topics.csv" if content.startswith("qid") else "topics"
    assert read_queries(write_file(name, content), query_field=query_field)[0] == Query(expected, "51")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TIPSTER.replace("<title> Topic: wind & farms", ""), ":18: the query has no field 'title'"),
        (TIPSTER.replace("<num> Number: 052", ""), ":18: a topic must have one number, found 0"),
        (TIPSTER.replace("\n<top>", "\n"), ":19: <num> is outside a <top> block"),
        (TIPSTER.replace("052", "52 b"), "'52 b' contains a space"),
        (TIPSTER.replace("052", "51"), "the query id '51' was used before"),
        (TIPSTER.encode().replace(b"wind", b"\xe9"), ":18: the text is not valid UTF-8"),
        (COVID.replace("query>", "summary>").replace("question>", "note>"), "'summary', 'note'"),
        (COVID[:-20], "invalid XML: .* line 3"),
        ('<!DOCTYPE topics [<!ENTITY a "b">]>' + COVID, "entity declarations"),
        ('<!DOCTYPE topics [<!ENTITY a SYSTEM "absent.txt">]>' + COVID, "entity declarations"),
        ('<?xml version="1.0"?><books/>', "no <topic>"),
    ],
)
def test_read_queries_invalid_topics_raise_with_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_queries(write_file("topics", content))


@pytest.mark.parametrize("lines", [["<div> centering", "<top> tag"], ["10:30 meeting", "3:16 verse"]])
def test_read_queries_lines_that_resemble_topics_stay_queries(write_file, lines):
    assert [query.text for query in read_queries(write_file("q.txt", "\n".join(lines)))] == lines


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    titles=st.dictionaries(
        st.integers(1, 999), st.lists(st.text("abé&<>:/\"'", min_size=1), min_size=1), min_size=1
    ),
    template=st.sampled_from(
        [
            "<top>\n<num> Number: {:03}\n<title> {}\n<desc> Description:\nother\n</top>\n",
            "<top><num>{}</num><title>{}</title></top>",
            '<topic number="{}"><description>other</description><query>{}</query></topic>\n',
        ]
    ),
    separator=st.sampled_from([" ", "\n", " \r\n\t"]),
)
def test_read_queries_generated_topics_round_trip(write_file, titles, template, separator):
    content = "".join(template.format(id, escape(separator.join(words))) for id, words in titles.items())
    expected = [Query(" ".join(words), str(id)) for id, words in titles.items()]
    assert read_queries(write_file("topics.txt", content)) == expected
