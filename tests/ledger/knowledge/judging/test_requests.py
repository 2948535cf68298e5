import pytest

from long_term_task.ledger.knowledge.judging import same_request


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Export page 2", "  export   PAGE 2."),
        ("Summarize the sales report", "Could you please summarise sales reports?"),
        ("Write a summary of 1,200 rows", "write the summary of 1200 rows, thanks"),
        ("Don't deploy", "do not deploy"),
        ("导出第 2 页的数据", "请帮我导出一下第二页数据。"),
    ],
)
def test_small_rewording_is_the_same_request(one, other):
    assert same_request(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("export page 2", "export page 3"),
        ("export the invoices", "import the invoices"),
        ("deploy on Friday", "do not deploy on Friday"),
        ("email Williams", "email William"),
        ("copy east to west", "copy west to east"),
        ("review plan A", "review plan"),
        ("fix src/file.py", "fix src/files.py"),
        ("port it to C++", "port it to C#"),
        ("run rm -f", "run rm f"),
        ("导出第二页", "导出第三页"),
        ("部署到北京", "不要部署到北京"),
        ("?", "!"),
    ],
)
def test_a_changed_number_name_or_negation_is_another_request(one, other):
    assert not same_request(one, other)


def test_one_changed_number_in_64_kib_is_noticed():
    text = "Check the totals in row 17 and 核对数据. " * 1400
    assert same_request(f"{text} page 2", f"{text.upper()} PAGE 2")
    assert not same_request(f"{text} page 2 {text[:99]}", f"{text} page 3 {text[:99]}")
