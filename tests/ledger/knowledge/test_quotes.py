"""Finding a quote in a text."""

import pytest

from long_term_task.ledger.knowledge import quotes

TEXT = """The “Pro” plan costs $199.50 a month \u2014 that\u2019s 2.5% more.
It is not   supported on Windows, and can't be resold. It fell to -5 in 10² ﬁles. A notable day…
专业版每月 ３５ 元，不支持退款。共十五个地区。"""


@pytest.mark.parametrize(
    "quote",
    [
        'the "PRO" plan costs $199.50 a month - that\'s 2.5 % more',
        "“more. It is not supported on Windows.”",
        "10² files. A notable day...",
        "专业版每月35元, 不支持退款.",
    ],
)
def test_spacing_width_case_and_the_forms_of_punctuation_dont_count(quote):
    assert quotes.find(quote, TEXT)


@pytest.mark.parametrize(
    "quote",
    [
        *("costs $198.50", "costs $19", "costs $199", "5% more", "that's 2.5", "5 in", "in 102"),
        *("It is supported on Windows", "supported on Windows", "more. It is", "and can"),
        *("A not able day", "sold", "每月 35 元，支持退款", "支持退款", "五个地区", "…", " "),
    ],
)
def test_a_changed_or_cut_number_word_or_negation_is_no_match(quote):
    assert quotes.find(quote, TEXT) is None


@pytest.mark.parametrize(
    ("quote", "there", "absent"),
    [
        ("It costs $1,500.00.", [1500, 1500.0], [500, 1, 150, "1500.0"]),
        ("v2.10, after 0.26.1", ["2.10", "0.26.1"], ["2.1", 0.26, 26]),
        ("从 -5 到 ３５ 元", [-5, 35, [35, -5]], [5, 3, [35, 36]]),
        ("It is not in stock", ["Not in stock"], ["in stock"]),
    ],
)
def test_a_value_must_be_in_the_quote_whole(quote, there, absent):
    assert [each for each in (*there, *absent) if quotes.has_value(quote, each)] == there
