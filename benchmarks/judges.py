"""Scores the judges on labelled cases and times the rules.

docs/reference/judge-scores.md has the method.
"""

import argparse
import itertools
import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

from long_term_task.ledger.knowledge.judging import JUDGES, compare

CASES = Path(__file__).parent / "cases"
MARKS = ("new", "corrected", "unchanged")
SECONDS_ALLOWED = 2


def topics(path):
    """Yield each topic with a name for its files, and its findings' texts."""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        topic = json.loads(line)
        yield f"{path.stem}-{number:02}", topic, [case["text"] for case in topic["findings"]]


def write_prompts(path, folder):
    """Findings are shuffled, since a file may list them by label."""
    for name, topic, texts in topics(path):

        def ask(prompt, name=name):
            (folder / f"{name}.txt").write_text(prompt, encoding="utf-8")
            return {"verdicts": []}

        compare(topic["standing"], shuffled(texts), "agent", ask=ask, warn=lambda _: None)


def shuffled(items):
    return random.Random(0).sample(items, len(items))


def judged(path, judge, model=None, answers=None):
    """Yield each case with its topic and judgement. A judge that fails ends the run."""
    for name, topic, texts in topics(path):

        def ask(_, name=name):
            return json.loads((answers / f"{name}.json").read_text(encoding="utf-8"))

        cases = topic["findings"]
        if judge == "agent":
            cases, texts = shuffled(cases), shuffled(texts)  # noqa: PLW2901
        judgements = compare(topic["standing"], texts, judge, model=model, warn=sys.exit, ask=ask)
        for case, judgement in zip(cases, judgements, strict=True):
            yield topic, case, judgement


def is_right(case, judgement):
    return judgement.mark == case["label"] and (
        case["label"] == "new" or judgement.of == case["of"]
    )


def macro_f1(results):
    labelled = Counter(case["label"] for _, case, _ in results)
    marked = Counter(judgement.mark for _, _, judgement in results)
    right = Counter(case["label"] for _, case, judgement in results if is_right(case, judgement))
    return sum(2 * right[mark] / (labelled[mark] + marked[mark] or 1) for mark in MARKS) / 3


def hidden(results):
    """The true corrections that were marked unchanged."""
    return [
        case
        for _, case, judgement in results
        if case["label"] == "corrected" and judgement.mark == "unchanged"
    ]


def wrongly_retired(results):
    """The findings that replaced a conclusion which they don't correct."""
    return [
        case
        for _, case, judgement in results
        if judgement.mark == "corrected" and judgement.certain and judgement.of is not None
        if not is_right(case, judgement)
    ]


def share(part, whole):
    return f"{len(part)}/{len(whole)} ({len(part) / (len(whole) or 1):.1%})"


def summary(results):
    corrections = [case for _, case, _ in results if case["label"] == "corrected"]
    languages = ", ".join(
        f"{language} {macro_f1([row for row in results if row[0]['lang'] == language]):.2f}"
        for language in sorted({topic["lang"] for topic, _, _ in results})
    )
    return (
        f"macro-F1 {macro_f1(results):.2f} ({languages})  "
        f"hidden {share(hidden(results), corrections)}  "
        f"wrongly retired {share(wrongly_retired(results), results)}"
    )


def time_rules():
    """Judge 100 changed figures against 10,000 conclusions that share most of their words."""
    chance = random.Random(0)
    syllables = ["ka", "lo", "mi", "ren", "tu", "vos", "bel", "dra", "fin", "gor"]
    english = ["".join(parts).title() for parts in itertools.product(syllables, repeat=3)]
    chinese = ["".join(parts) for parts in itertools.product("松柏岚川澜星云湖峰泉", repeat=3)]
    patterns = [
        f"The {measure} of the {name} service in the main region is {{}} ms."
        for name in english
        for measure in ("read latency", "write latency", "timeout", "queue wait", "boot time")
    ] + [
        f"{name}公司旗舰产品的{measure}为 {{}} 元。"
        for name in chinese
        for measure in ("零售价", "批发价", "运费", "押金", "维修费")
    ]
    standing = [pattern.format(chance.randrange(100, 500)) for pattern in patterns]
    meant = chance.sample(range(len(standing)), 100)
    findings = [patterns[place].format(chance.randrange(500, 900)) for place in meant]
    started, cpu_before = time.perf_counter(), time.process_time()
    judgements = compare(standing, findings)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
    right = sum(
        (judgement.mark, judgement.of) == ("corrected", place)
        for judgement, place in zip(judgements, meant, strict=True)
    )
    print(
        f"rules  100 findings against {len(standing):,} conclusions: "
        f"{seconds:.2f} s ({cpu:.2f} s of CPU), {right} right"
    )
    return seconds < SECONDS_ALLOWED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: benchmarks/cases/*.jsonl")
    parser.add_argument("--judge", action="append", choices=JUDGES, help="default: rules")
    parser.add_argument("--model", help="the nli judge's model")
    parser.add_argument("--prompts", type=Path, help="only write the agent judge's prompts there")
    parser.add_argument("--answers", type=Path, help="the folder of the agent judge's answers")
    parser.add_argument("--errors", action="store_true", help="list the misjudged findings")
    options = parser.parse_args()
    for path in options.files:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if "agent" in (options.judge or ()) and not options.answers:
        parser.error("the agent judge needs --answers: a NAME.json for each NAME.txt of --prompts")
    files = options.files or sorted(CASES.glob("*.jsonl"))
    if options.prompts:
        options.prompts.mkdir(parents=True, exist_ok=True)
        for path in files:
            write_prompts(path, options.prompts)
        return
    quick = time_rules()  # first, so that it pays for loading the rules
    for judge in options.judge or ["rules"]:
        for path in files:
            started = time.perf_counter()
            results = list(judged(path, judge, options.model, options.answers))
            seconds = time.perf_counter() - started
            print(f"{judge:6} {path.stem:16} {seconds:5.1f} s  {summary(results)}")
            for topic, case, judgement in results:
                if options.errors and not is_right(case, judgement):
                    of = judgement.of if case["of"] is None else case["of"]
                    against = "" if of is None else topic["standing"][of]
                    print(f"  {case['label']} as {judgement.mark}: {case['text']} | {against}")
    if not quick:
        sys.exit(f"The rules took more than {SECONDS_ALLOWED} s.")


if __name__ == "__main__":
    main()
