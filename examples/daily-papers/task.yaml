name: daily-papers
description: Notes on the three most upvoted of Hugging Face's daily papers.
schedule: daily
unfinished: restart   # yesterday's half-done list is of no use today
goals:
  - id: fetch
    title: Download today's list
    call: daily_papers:fetch
    retry_delay: 5s
    timeout: 2m
  - id: pick
    title: Pick the top three
    call: daily_papers:pick
  - id: notes
    title: Write notes on them
    call: daily_papers:notes
