name: Acme's prices
goals:
  - id: pricing
    title: Read the pricing page
    fetch: http://127.0.0.1:8000/pricing.html
    ignore: [.clock]
    only_new: true
  - id: record
    title: Record each plan's price and terms
    agent: [python3, ../agent.py]
