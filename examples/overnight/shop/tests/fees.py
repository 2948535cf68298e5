from shipping import fee

assert fee(49) == 5
assert fee(50) == 0
