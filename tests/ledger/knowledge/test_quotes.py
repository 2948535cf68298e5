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
        ("It costs $19^99, or 18^50 €", [19.99, "$19.99", 18.5], [19, 99, 1999, 18]),
        ("10^12 files", ["10^12"], [10, 12, 10.12]),
        ("20\u202f500, 30 000 or 4'100", [20500, 30000, 4100], [20, 500, 30, 0, 4]),
        ("Pro 20 500 GB", [20, 500, 20500], [205]),
        ("Refunds take 7 days", [True, False, {"refunds": True, "days": 7}], [[True, 8], "true"]),
    ],
)
def test_a_value_must_be_in_the_quote_whole(quote, there, absent):
    assert [each for each in (*there, *absent) if quotes.has_value(quote, each)] == there


@pytest.mark.parametrize(
    "text",
    [
        *("It is not yet [sold here]", "It can't currently be [sold here]", "not **[sold here]**"),
        *("It is not\n[sold here]", "[It is]\nnot sold", "尚未正式[支持退款]", "无法[申请退款]"),
        *("暂不\n[支持退款]", "[on 2024-10]-15", "3/[4 of users]", "[up 5] thousand", "[售价 5]千"),
        *("lost -$[5 a share]", "up .[5% a year]", "零下[5度左右]", "[增长三]点五"),
        *("[costs $19]^99", "$19^[99 a month]", "[up to 10]^6", "[costs 20]\u202f000"),
        *("[costs 20] 000 EUR", "20\xa0[500 EUR a year]", "[costs 20]'000"),
        *("不能够[支持七天退款服务]", "不需要[支付任何手续费用]", "不会向用户[收取费用]"),
        *("无法为用户[办理退款]", "没有向用户[收取费用]", "并非所有人都[可以退款]"),
        *("尚未向公众[开放注册]", "不再向用户[收取费用]"),
        *("请勿[关闭电源]", "禁止[转售本产品]", "不[同意退款]", "You don't need to [pay a fee]"),
        *("~~[900 EUR a month]~~ 850", "[Now ~~900] EUR~~ 850", "~~It is\n[sold here]~~"),
    ],
)
def test_a_quote_may_not_leave_out_what_reverses_or_changes_it(text):
    whole = text.replace("[", "").replace("]", "")
    assert quotes.find(whole, whole)
    assert quotes.find(text[text.index("[") + 1 : text.index("]")], whole) is None


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("Windows: No\nLinux is supported", "Linux is supported"),
        ("It is $20 a month\nNot sold in Europe", "$20 a month"),
        ("广告：无\n专业版每月 35 元", "专业版每月 35 元"),
        ("Seats: 20\nMillions use it", "Seats: 20"),
    ],
)
def test_another_line_does_not_alter_a_quote(text, quote):
    assert quotes.find(quote, text)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("Pro costs $19^99 a month", "costs $19.99 a month"),
        ("Pro costs $19^99 a month", "costs $19^99"),
        ("In 2019 500 people came", "500 people came"),
        ("Pro plan $20 500 GB storage", "Pro plan $20"),
        ("Pro plan $20 500 GB storage", "500 GB storage"),
        ("iPhone 15 256 GB costs $799", "256 GB costs $799"),
        ("大疆无人机新品售价为3999元", "售价为3999元"),
        ("不锈钢板材价格上涨了百分之五", "价格上涨了百分之五"),
        ("无锡市政府发布了新的政策", "发布了新的政策"),
        ("不限量套餐每月收费20元", "每月收费20元"),
        ("南非去年经济增长百分之三", "经济增长百分之三"),
        ("Now ~~900 EUR~~ 850 EUR", "Now ~~900 EUR~~ 850 EUR"),
        ("~~900~~ 850 a month, ~~90~~ 85 a day", "850 a month"),
        ("~~850 a month~~ Again 850 a month", "850 a month"),
        ("好吃~~\n每份 35 元\n再来~~", "每份 35 元"),
        ("我们不仅支持七天退款", "支持七天退款"),
        ("不收费，支持七天退款", "支持七天退款"),
        ("Ships ![A van] ![Fast] in two days", "Ships in two days"),
        ("Kettle ![In stock] $20", "Kettle ![In stock] $20"),
    ],
)
def test_what_only_stands_near_a_quote_does_not_alter_it(text, quote):
    assert quotes.find(quote, text)


def test_an_image_hides_no_negation():
    assert quotes.find("sold here", "It is not ![A cross] sold here") is None
    assert quotes.find("It is", "It is ![A cross] not sold") is None


def test_a_word_or_two_show_nothing_unless_they_are_a_figure_or_a_line():
    text = "One of the plans costs 5 EUR now.\nSold out\n我们的专业版已经发布。"
    trivial = ["of the", "5", "我们的"]
    tried = [*trivial, "5 EUR", "sold out", "one of the", "专业版已经发布"]
    found = {each: quotes.find(each, text) for each in tried}
    assert [each for each in tried if quotes.is_trivial(found[each], has_value=False)] == trivial
