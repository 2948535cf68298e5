"""The goals of daily-papers. Each public function takes ltt's input and returns its output."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

Json = dict[str, Any]

DEFAULT_URL = "https://huggingface.co/api/daily_papers"
TOP = 3


def fetch(given: Json) -> Json:
    url = os.environ.get("PAPERS_URL") or DEFAULT_URL
    try:
        response = httpx.get(url, timeout=30, follow_redirects=True)
        if response.status_code == 429:  # "Not now" spends no retry.
            seconds = response.headers.get("Retry-After", "")
            return {"retry_after": f"{seconds}s" if seconds.isdigit() else "10m"}
        papers = [_paper(entry) for entry in response.raise_for_status().json()]
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        sys.exit(f"Can't fetch {url}: {error}\nCheck the network, or set PAPERS_URL.")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        sys.exit(f"{url} did not give a list of papers ({error!r}). Check PAPERS_URL.")
    print(f"Fetched {len(papers)} papers.")
    return {"result": papers, "skip_rest": not papers}


def pick(given: Json) -> Json:
    ranked = sorted(given["results"]["fetch"], key=lambda paper: paper["upvotes"], reverse=True)
    return {"result": ranked[:TOP]}


def notes(given: Json) -> Json:
    """A second attempt replaces the day's file, so it is safe to repeat."""
    today = datetime.now().astimezone().date()
    lines = [f"# Daily papers, {today}"]
    for paper in given["results"]["pick"]:
        about = [f"{paper['upvotes']} upvotes", paper["published"], ", ".join(paper["authors"])]
        lines += [
            f"## {paper['title']}",
            " · ".join(filter(None, about)),
            paper["summary"],
            f"<https://huggingface.co/papers/{paper['id']}>",
        ]
    path = Path(os.environ.get("NOTES_DIR") or "notes", f"{today}.md").expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    print(f"Wrote {path}.")
    findings = [
        {
            "text": f"Among the day's top papers: {paper['title']}",
            "key": paper["id"],
            "source": f"https://huggingface.co/papers/{paper['id']}",
        }
        for paper in given["results"]["pick"]
    ]
    return {"result": str(path), "findings": findings}


def _paper(entry: Json) -> Json:
    paper = entry["paper"]
    return {
        "id": paper["id"],
        "title": " ".join(entry["title"].split()),
        "published": (entry.get("publishedAt") or "")[:10],
        "upvotes": int(paper.get("upvotes") or 0),
        "authors": [author["name"] for author in paper.get("authors") or ()],
        "summary": " ".join((paper.get("summary") or "").split()),
    }
