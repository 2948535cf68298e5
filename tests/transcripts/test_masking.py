import pytest

from long_term_task.transcripts import mask_secrets
from tests.transcripts.logs import claude, summary_of

FAKE = "x7" * 12


@pytest.mark.parametrize(
    "template",
    [
        "sk-{}",
        "用ghp_{}登录",
        "export DB_PASSWORD={}",
        "AWS_SECRET_ACCESS_KEY = {}",
        '"apiKey": "two {} words"',
        "the password is {}.",
        "密码是{}，别外传",
        "密码：{}",
        "postgresql://app:{}@localhost/shop",
        "Authorization: Bearer {}",
        "deploy --token {}",
        "mysql -u app -p{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_likely_secrets_are_masked_once(template):
    masked = mask_secrets(template.format(FAKE))
    assert "x7" not in masked and masked.count("[masked]") == 1
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "The token is expired, so reset the password tomorrow.",
        "Revert " + "3f9a" * 10,
        "Set max_tokens=4096 in task-resume-queue-settings.json",
        "Open http://localhost:8080/a@b",
    ],
)
def test_ordinary_text_is_kept(text):
    assert mask_secrets(text) == text


def test_no_cut_exposes_part_of_a_secret(tmp_path):
    for padding in range(0, 40, 3):
        request = "." * padding + f" password={FAKE}" * 2_000
        assert "x7" not in summary_of(tmp_path, [claude("user", request)])
        assert "x7" not in summary_of(tmp_path, request)
