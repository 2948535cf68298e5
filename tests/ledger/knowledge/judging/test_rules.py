import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import judges
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.knowledge.judging import (
    Judgement,
    compare,
    opens_as_correction,
    same_request,
)


def judge(conclusion, finding):
    return compare([conclusion], [finding])[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1.2M", "1,200,000"),
        ("1.2 million", "120万"),
        ("一百二十万", "1200k"),
        ("两万五", "twenty-five thousand"),
        ("一亿三千万", "130 million"),
        ("三成", "30 per cent"),
        ("百分之三点五", "3.5%"),
        ("$5.50", "5.5 dollars"),
        ("two weeks", "14 days"),
        ("1.5 km", "1500 米"),
        ("2027-03-09", "March 9th, 2027"),
        ("9 March 2027", "2027年3月9日"),
        ("2:20 pm", "下午两点二十分"),
        ("Q3", "第三季度"),
        ("１２", "12"),
        ("1 299 kr", "1299 kr"),
        ("3,6 %", "3.6%"),
        ("30.04.2028", "30 April 2028"),
        ("v22", "22.x"),
    ],
)
def test_a_quantity_in_another_form_is_unchanged(one, other):
    assert judge(f"The value is {one}.", f"The value is {other}.") == Judgement(
        "unchanged", 0, True
    )


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("The plan costs $20.", "The plan costs $24."),
        ("The low is -5 degrees.", "The low is 5 degrees."),
        ("The latest version is 2.0.0.", "The latest version is 2.1.0."),
        ("Open issues: 12", "Open issues: 15"),
        ("The repo has 12 Python files.", "The repo has 14 Python files."),
        ("The tool doesn't support plugins.", "The tool supports plugins."),
        ("The shop is open.", "The shop is closed."),
        ("It runs on Linux and macOS.", "It runs on Linux, macOS and Windows."),
        ("门票是一百元。", "门票是 120 元。"),
        ("审计尚未完成。", "审计已经完成。"),
    ],
)
def test_one_plain_change_is_a_certain_correction(conclusion, finding):
    assert judge(conclusion, finding) == Judgement("corrected", 0, True)


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("The core is written in C++.", "The core is written in C#."),
        ("CI status: ✅", "CI status: ❌"),
        ("The API is fast.", "The API is slow."),
        ("Sales rose 5%.", "Sales fell 5%."),
        ("The price is $20.", "The price is €20."),
        ("The link carries 100 Mb.", "The link carries 100 MB."),
        ("The minimum is Python 3.1.", "The minimum is Python 3.10."),
        ("The limit is at least 5 GB.", "The limit is at most 5 GB."),
        ("The fee is $5.", "The fee is $5 for members only."),
        ("All tests pass.", "Some tests pass."),
        ("Acme acquired Globex.", "Globex acquired Acme."),
        ("Acme acquired Globex.", "Acme was acquired by Globex."),
        ("The bridge will open in June.", "The bridge opened in June."),
        ("The suite has 5 failures and 2 skips.", "There are 5 skips and 2 failures in the suite."),
        ("Linux is supported and Windows is not.", "Windows is supported and Linux is not."),
        ("The film is not released.", "The film is cancelled."),
        ("The commit is 3fa9c1e.", "The commit is 3fa9c1f."),
        ("The CEO is Ann Lee.", "The CEO is Bo Chen."),
        ("The CEO is Ann Lee.", "Ann Lee was ousted as CEO."),
        ("甲公司收购了乙公司。", "甲公司被乙公司收购。"),
        ("公司计划收购工厂。", "公司已收购工厂。"),
        ("警报为三级。", "警报为一级。"),
    ],
)
def test_a_small_change_of_meaning_is_never_hidden(conclusion, finding):
    judgement = judge(conclusion, finding)
    assert (judgement.mark, judgement.of) == ("corrected", 0)


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("Revenue in 2024 was $5M.", "Revenue in 2025 was $6M."),
        ("Python 3.11 is supported.", "Python 3.12 is supported."),
        ("Node 4 has 8 GB.", "Node 5 has 8 GB."),
        ("Acme opened a store on 3 May.", "Acme opened a store on 9 May."),
        ("The 64 GB model is sold out.", "The 128 GB model is sold out."),
        ("The app supports 32-bit systems.", "The app supports 64-bit systems."),
        ("src/a.py has 10 lines.", "src/b.py has 12 lines."),
        ("Uploads are enabled.", "Downloads are disabled."),
        ("服务器1延迟为5毫秒。", "服务器2延迟为5毫秒。"),
        ("It was tested with tiny:9b.", "It was tested with tiny:2b."),
        ("测试用的是 tiny:9b。", "测试用的是 tiny:2b。"),
        ("It was tested on 8 GB.", "It was tested on 16 GB."),
        ("The latest release of 3.12 is 3.12.4.", "The latest release of 3.13 is 3.13.1."),
        ("The current price is $5 for 10 seats.", "The current price is $9 for 20 seats."),
        ("第2章已完成。", "第3章已完成。"),
    ],
)
def test_a_finding_about_another_thing_neither_retires_nor_confirms(conclusion, finding):
    judgement = judge(conclusion, finding)
    assert judgement.mark == "new" or judgement == Judgement("corrected", 0, False)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1 299 kr", "299 kr"),
        ("1\u202f299 kr", "299 kr"),
        ("1'299 CHF", "299 CHF"),
        ("1.299,50 €", "299,50 €"),
        ("₹1,29,999", "₹29,999"),
        ("1.500 €", "1.50 €"),
        ("1.500 €", "1,500 €"),
        ("2.000.000 €", "2.000 €"),
    ],
)
def test_a_number_in_a_local_form_never_hides_a_change(one, other):
    assert judge(f"It costs {one}.", f"It costs {other}.").mark == "corrected"
    assert judge(f"It costs {other}.", f"It costs {one}.").mark == "corrected"


def test_an_ambiguous_number_retires_nothing():
    assert not judge("It costs 1.500 €.", "It costs 1500 €.").certain


@pytest.mark.parametrize(
    "pattern",
    ["The latest release is {}, published on {}.", "最新版本是 {}，发布于 {}。"],
)
def test_a_later_latest_replaces_the_earlier(pattern):
    conclusion, finding = pattern.format("2.4", "6 April"), pattern.format("2.6", "20 December")
    assert judge(conclusion, finding) == Judgement("corrected", 0, True)


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("There are two extras: cli and socks.", "The extras are unchanged: cli and socks."),
        ("最低 Python 版本是 3.8。", "最低 Python 版本没有变化，还是 3.8。"),
        ("要求 Python 3.8 及以上。", "Python 版本要求没有变化，还是 3.8。"),
        ("A seat costs $20 a month.", "The price of a seat hasn't moved: $20."),
        ("The site is built by Hugo.", "Hugo is still the generator behind the site."),
    ],
)
def test_a_finding_that_says_nothing_changed_confirms(conclusion, finding):
    judgement = judge(conclusion, finding)
    assert (judgement.mark, judgement.of) == ("unchanged", 0)


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("There are two extras: cli and socks.", "The extras are unchanged: cli and http2."),
        ("最低 Python 版本是 3.8。", "最低 Python 版本没有变化，还是 3.9。"),
        ("The API has changed.", "The API has not changed."),
        ("Users can change port 80.", "Users can't change port 80."),
        ("The feature is stable.", "The feature is still experimental."),
        ("The bundler is Rollup.", "The bundler is still esbuild."),
        ("The fee is $5.", "The fee is still $5, but only until June."),
        ("The bug is fixed.", "The bug is still there."),
        ("漏洞已在 2.4 中修复。", "2.4 中漏洞仍然存在。"),
        ("Python 3.8 is supported.", "Python 3.8 is still around and was deprecated on Monday."),
        ("It supports Node 18, 20 and 22.", "It still supports Node 18 and 22."),
    ],
)
def test_the_word_still_hides_no_change(conclusion, finding):
    judgement = judge(conclusion, finding)
    assert (judgement.mark, judgement.of) == ("corrected", 0)


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [("ABC 基于 gRPC", "ABC 社区在壮大"), ("ABC uses gRPC streams.", "ABC has many users.")],
)
def test_a_finding_that_shares_only_a_name_is_new(conclusion, finding):
    assert judge(conclusion, finding).mark == "new"


@pytest.mark.parametrize(
    ("conclusion", "finding"),
    [
        ("The file is Config.yaml", "The file is config.yaml"),
        ("Config.yaml holds the key.", "config.yaml holds the key."),
        ("The file is Makefile.", "The file is makefile."),
    ],
)
def test_letter_case_counts_as_it_does_under_a_key(conclusion, finding):
    assert judge(conclusion, finding) == Judgement("corrected", 0, True)


def test_the_capital_that_opens_a_sentence_is_no_change():
    assert judge("The fee is $5.", "the fee is $5") == Judgement("unchanged", 0, True)


def test_a_correction_that_fits_two_conclusions_retires_neither():
    (judgement,) = compare(["The fee is $5.", "The fee is $6."], ["The fee is $7."])
    assert (judgement.mark, judgement.certain) == ("corrected", False)


def test_a_restatement_confirms_its_conclusion_rather_than_correcting_a_rival():
    standing = ["The fee is $5.", "The fee is $6."]
    assert compare(standing, ["The fee is five dollars."]) == [Judgement("unchanged", 0, True)]


@pytest.mark.parametrize(
    "opening", ["Correction: ", "**correction** ", "修正：", "更正，", "实际上"]
)
def test_an_announced_correction_is_one_with_or_without_a_link(opening):
    standing = ["Otters eat fish.", "默认端口是 8080。"]
    findings = [f"{opening}默认端口是 8000。", f"{opening}下周放假。"]
    assert compare(standing, findings) == [
        Judgement("corrected", 1, True),
        Judgement("corrected", None, True),
    ]
    assert compare([], findings[:1]) == [Judgement("corrected", None, True)]


def test_an_announced_correction_of_another_thing_retires_nothing():
    assert not judge("Node 4 has 8 GB.", "Correction: node 5 has 16 GB.").certain


def test_a_restatement_that_opens_with_actually_is_unchanged():
    assert judge("预算为 350 万元。", "实际上预算为 3,500,000 元。").mark == "unchanged"


def test_a_correction_that_already_stands_is_not_reported_again():
    assert judge("Correction: the fee is $5.", "Correction: the fee is $5.").mark == "unchanged"
    assert judge("The fee is $5.", "Correction: the fee is $5.").mark == "corrected"


@pytest.mark.parametrize(
    "text", ["Corrections rose.", "A correction came.", "已修正拼写", "实际上"]
)
def test_only_the_opening_word_announces_a_correction(text):
    assert not opens_as_correction(text)


def test_the_conclusion_meant_is_found_among_thousands():
    standing = [f"The latency of node {n} is {n % 90} ms." for n in range(3000)]
    findings = ["The latency of node 7 is 95 ms.", "Node 2800's latency is 10 ms.", "Otters swim."]
    assert compare(standing, findings) == [
        Judgement("corrected", 7, True),
        Judgement("unchanged", 2800, True),
        Judgement("new", None, True),
    ]


def test_bad_arguments_are_refused_with_the_remedy():
    with pytest.raises(InvalidInputError, match="Use rules, nli or agent"):
        compare([], [], "oracle")
    with pytest.raises(InvalidInputError, match="findings must be a list of strings"):
        compare([], "The fee is $5.")
    with pytest.raises(InvalidInputError, match="standing must be a list of strings"):
        compare([None], [])


PIECES = (
    "0 12 2026 3.5 - , . : % $ 万 亿 十 一 两 零 点 分 年 月 日 第 周 季度 下午 "
    "May pm q1 v one hundred million "
    " k m s is not and than by the Acme 不 比 和 被 的 更正 实际上 ſ İ K ٣ \0 ✅"
)
TEXTS = st.text() | st.lists(st.sampled_from([*PIECES.split(), " ", " ", " "])).map("".join)


@settings(deadline=None, max_examples=100)
@given(TEXTS, TEXTS)
def test_any_text_gets_a_judgement_and_restates_itself(one, other):
    first, second = compare([one], [other, one])
    assert first.of in ((None,) if first.mark == "new" else (0, None))
    assert second == Judgement("unchanged", 0, True)
    assert same_request(one, other) == same_request(other, one)


@pytest.mark.parametrize("piece", ["9", "1 ", "1.", "九", "万", "a-", "not ", "3 May, "])
def test_the_longest_findings_are_judged(piece):
    text = piece * (9_980 // len(piece))
    assert judge(f"Fee is $5; {text}", f"Fee is $6; {text}").mark == "corrected"


def test_importing_the_package_loads_no_rules():
    code = "import sys, long_term_task.ledger.knowledge.judging; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {
        "rapidfuzz",
        "Stemmer",
        "torch",
        "long_term_task.ledger.knowledge.judging.claims",
    } & set(loaded)


@pytest.mark.parametrize(("name", "least"), [("tuning", 0.85), ("natural-tuning", 0.7)])
def test_the_rules_keep_their_score_on_the_tuning_cases(name, least):
    results = list(judges.judged(judges.CASES / f"{name}.jsonl", "rules"))
    assert judges.macro_f1(results) >= least
    assert judges.hidden(results) == []
    assert judges.wrongly_retired(results) == []
