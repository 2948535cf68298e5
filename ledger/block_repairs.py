"""The blocks that ltt has lately restored in Prefect, for `doctor` to tell of."""

import json

from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.times import iso

_SETTING = "blocks_restored"
_SHOWN_SECONDS = 7 * 86_400


def record(tx: Transaction, block: str, fault: str) -> str:
    said = f"The block {block} {fault}, and ltt restored it at {iso(tx.now)}."
    known = json.loads(tx.setting(_SETTING) or "{}")
    tx.set_setting(_SETTING, json.dumps(known | {block: [tx.now, said]}))
    return said


def recent(tx: Transaction) -> list[str]:
    known = json.loads(tx.setting(_SETTING) or "{}")
    return [said for at, said in known.values() if tx.now - at < _SHOWN_SECONDS]
