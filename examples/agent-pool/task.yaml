name: agent-pool
description: Count the primes below a million, with any number of agents.
order: free   # so that several goals are ready at once
goals:
  - id: ranges
    title: Count the primes in each range
    goals:
      - From 0 to 100000
      - From 100000 to 200000
      - From 200000 to 300000
      - From 300000 to 400000
      - From 400000 to 500000
      - From 500000 to 600000
      - From 600000 to 700000
      - From 700000 to 800000
      - From 800000 to 900000
      - From 900000 to 1000000
  - id: total
    title: Add up the counts
    needs: [ranges]
