def fee(total: int) -> int:
    return 5
