"""A reader process: for each request on stdin, one line of JSON on stdout."""

import json
import resource
import sys
from contextlib import suppress
from typing import Any

from long_term_task.handlers.sources import reading
from long_term_task.handlers.sources.request import FetchError, Request, Unavailable

_MEMORY_BYTES = 2 << 30


def _answer(asked: Request) -> dict[str, Any]:
    try:
        return {"reading": reading.read(asked)}
    except Unavailable as error:
        return {"error": str(error), "seconds": error.seconds}
    except FetchError as error:
        return {"error": str(error)}
    except Exception as error:  # A parser's, on a body that its makers did not foresee.
        return {"error": f"The body could not be read ({type(error).__name__}: {error})."}


def main() -> None:
    with suppress(ValueError, OSError):  # It is lower already, or the system has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin.buffer:
        answer = json.dumps(_answer(Request(**json.loads(line))), ensure_ascii=False)
        sys.stdout.buffer.write(answer.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
