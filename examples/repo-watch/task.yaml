name: repo-watch
description: A daily look at a git repository, and at what changed since the last one.
schedule: daily
order: free
goals:
  - id: revision
    title: Pin the revision to inspect
    call: repo_watch:revision
  - id: commits
    title: Count the commits
    call: repo_watch:commits
    needs: [revision]
  - id: authors
    title: Rank the authors
    call: repo_watch:authors
    needs: [revision, commits]
  - id: dependencies
    title: List the dependencies
    call: repo_watch:dependencies
    needs: [revision]
  - id: files
    title: Find the largest files
    call: repo_watch:files
    needs: [revision]
  - id: todos
    title: Count the TODOs
    call: repo_watch:todos
    needs: [revision]
  - id: summary
    title: Sum up and compare with the last cycle
    call: repo_watch:summary
    needs: [revision, commits, authors, dependencies, files, todos]
