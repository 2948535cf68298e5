name: fan-out
description: The commonest words in a folder of Markdown files.
parallel: 4
goals:
  - id: files
    title: List the files
    run: ls "${FOLDER:-../../docs}"/*.md
  - id: count
    title: Count a file's words
    for_each: files
    call: fan_out:count
    on_failure: continue
  - id: merge
    title: Add up their counts
    call: fan_out:merge
