name: fan-out
description: The commonest words in a folder of Markdown files, with one subtask for each file.
goals:
  - id: split
    title: Make a subtask for each file
    call: fan_out:split
  - id: merge
    title: Add up their counts
    call: fan_out:merge
