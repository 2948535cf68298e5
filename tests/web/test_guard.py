"""Who gets into the owner's page."""

import io
import json
import time
from pathlib import Path

import httpx
import pytest

from long_term_task.deployments.service import sign_in, state_file
from tests.support import LTT, wait_for


def test_the_link_becomes_a_cookie_and_leaves_the_address_bar(browser):
    welcome = browser.get(browser.link)

    assert (welcome.status_code, welcome.headers["location"]) == (303, "/")
    cookie = welcome.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert browser.link.partition("=")[2] not in cookie
    page = browser.get("/")
    assert page.status_code == 200
    assert page.headers["cache-control"] == "no-store"
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/", "/tasks", "/search?q=a", "/static/%2e%2e/tasks"])
def test_without_the_cookie_nothing_is_shown(browser, make, path):
    make([{"title": "Pay", "approval": True}], name="private-name")

    answer = browser.get(path)

    assert answer.status_code in ((404,) if "static" in path else (401,))
    assert "private-name" not in answer.text
    assert browser.post(path, headers={"origin": browser.origin}).status_code == 401


@pytest.mark.parametrize("origin", [None, "null", "https://example.com", "http://127.0.0.1:1"])
def test_a_change_from_another_origin_is_refused(browser, origin):
    browser.get(browser.link)

    assert browser.post("/", headers={"origin": origin} if origin else {}).status_code == 403
    assert browser.post("/", headers={"origin": browser.origin}).status_code != 403


def test_another_origin_may_not_read(browser):
    browser.get(browser.link)

    assert browser.get("/", headers={"origin": "http://127.0.0.1:1"}).status_code == 403


@pytest.mark.parametrize("host", ["example.com", "127.0.0.1.example.com:80", "localhost:x@a", ""])
def test_another_host_is_refused_even_with_the_cookie(browser, host):
    browser.get(browser.link)
    cookie = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())

    assert browser.get("/", headers={"host": host, "cookie": cookie}).status_code == 400
    assert browser.get("/", headers={"host": "localhost:9", "cookie": cookie}).status_code == 200


def test_a_changed_or_expired_link_signs_nobody_in(browser, manager):
    expiry, signature = browser.link.partition("=")[2].split(".")
    expired = sign_in.issue(manager._workspace.work_dir, "link", -1)
    assert int(expiry) <= time.time() + 24 * 3600

    for token in (f"{int(expiry) + 1}.{signature}", expired, "", "密.码", signature):
        assert browser.get("/", params={"sign-in": token}).status_code == 401
    assert not browser.cookies


@pytest.mark.parametrize("keeps_host", [True, False])
def test_a_tunnel_reaches_the_page_once_it_is_named(browser, cli, project, keeps_host):
    origin = "https://laptop.example.ts.net"
    through = {"host": "laptop.example.ts.net"} if keeps_host else {}
    assert browser.post("/", headers=through | {"origin": origin}).status_code in (400, 403)
    Path(project, "config.yaml").write_text(f"public_url: {origin}")
    cli("config", "config.yaml")

    assert browser.get("/", headers=through).status_code == 401
    cookie = browser.get(browser.link, headers=through).headers["set-cookie"]
    through["cookie"] = cookie.partition(";")[0]

    assert ("Secure" in cookie) == keeps_host
    assert browser.get("/", headers=through).status_code == 200
    assert browser.post("/", headers=through | {"origin": origin}).status_code == 405
    assert browser.post("/", headers=through | {"origin": f"{origin}.org"}).status_code == 403


def test_deleting_the_key_signs_everybody_out(browser, manager):
    browser.get(browser.link)

    (state_file.folder(manager._workspace.work_dir) / "page.key").unlink()

    assert browser.get("/").status_code == 401
    assert browser.get(browser.link).status_code == 401
    assert browser.get(sign_in.address(manager._workspace, "/")).status_code == 303


def test_only_the_owner_is_given_the_link(warm, project):
    work_dir, bare = warm.service["work_dir"], warm.service["page_url"]
    opener = Path(project, "opener")
    opener.write_text('#!/bin/sh\necho "$1" > opened\n')
    opener.chmod(0o755)
    line = f"{LTT} up --json > up; {LTT} inbox --open > open 2>&1; touch ended"
    task = warm.apply([{"title": "Look", "run": line}])

    started = warm.json("start", task)
    wait_for(Path(project, "ended").exists)
    warm("inbox", "--open", env={"BROWSER": str(opener)})

    assert bare.endswith("/")  # As the service printed it, to its log.
    assert json.loads(Path(project, "up").read_text())["page_url"] == bare
    assert "inside a running goal" in Path(project, "open").read_text()
    for link in (started["page_url"], Path(project, "opened").read_text().strip()):
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as client:
            page = client.get(link)
        assert (page.status_code, page.url) == (200, bare)
    logs = [*state_file.folder(work_dir).glob("*.log"), work_dir.parent / "service.log"]
    assert not any("sign-in" in path.read_text() for path in logs)


def test_a_qr_code_signs_a_phone_in(warm, project):
    import segno

    Path(project, "config.yaml").write_text("public_url: https://laptop.example.ts.net")
    Path(project, "empty.yaml").write_text("{}")
    warm("config", "config.yaml")
    try:
        shown = warm("inbox", "--open", env={"BROWSER": "true"}).out
        link = warm.json("inbox", "--open", env={"BROWSER": "true"})["phone_url"]
    finally:
        warm("config", "empty.yaml")

    origin, _, token = link.partition("/?sign-in=")
    assert origin == "https://laptop.example.ts.net"
    work_dir, expiry = warm.service["work_dir"], int(token.partition(".")[0])
    assert sign_in.is_valid(work_dir, "link", token)
    codes = io.StringIO()
    for moment in range(expiry - 60, expiry + 1):  # The first command ran a little earlier.
        earlier = f"{origin}/?sign-in={sign_in._signed(work_dir, 'link', str(moment))}"
        segno.make(earlier).terminal(codes, border=2, compact=True)
    assert shown.partition("minutes:\n")[2] in codes.getvalue()
    assert "█" in shown


def test_opening_the_page_without_the_service_gives_the_remedy(cli):
    assert "Run `ltt up`" in cli("inbox", "--open", code=1).err
