name: daily-papers
description: Notes on the three of Hugging Face's daily papers that matter most for agent research.
schedule: daily
brief: changes
judge: agent
budget: {runs: 15}
agent: claude
goals:
  - id: papers
    fetch: https://huggingface.co/api/daily_papers
    select: "[].{id: paper.id, title: title, upvotes: paper.upvotes, summary: paper.summary}"
    only_new: id
  - id: top
    title: Pick the three that matter most for agent research
  - id: notes
    for_each: top
    on_failure: continue
    deliver: true
    goals:
      - id: pdf
        fetch: https://arxiv.org/pdf/${item.id}
      - title: Write notes on the paper, and give its main claim as a finding
