# ltt's standing deployments. `ltt up` and `ltt deploy` register them from this same file, and add
# one for each task. To register them yourself, create a process work pool named ltt and run
# `prefect deploy --all`.
name: long-term-task

# Nothing is fetched: a worker imports the flows from the installed package.
pull: []

deployments:
  - name: advance
    description: Continue a task, do one step of it, or report one of its goals.
    entrypoint: long_term_task.flows.advance.advance
    work_pool: &pool
      name: ltt

  - name: watchdog
    description: Recover orphans and continue stalled tasks.
    entrypoint: long_term_task.flows.maintenance.watchdog
    work_pool: *pool
    schedules:
      - cron: "*/30 * * * *"
        active: true

  - name: prune
    description: Soft-delete old, completed one-off tasks. Its schedule is off until you turn it on.
    entrypoint: long_term_task.flows.maintenance.prune
    work_pool: *pool
    schedules:
      - cron: "0 4 * * *"
        active: false
