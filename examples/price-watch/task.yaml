name: price-watch
description: Read each supplier's new offers, and say which prices have changed.
schedule: daily
goals:
  - id: offers
    title: Fetch the offers
    fetch: http://127.0.0.1:8000/offers.json
    only_new: true
  - id: read
    title: Read the offer
    for_each: offers
    call: offers:read
    retries: 0
    on_failure: continue
