"""Load the entailment model. It needs the `nli` extra."""

import importlib
from collections.abc import Sequence
from functools import lru_cache

from long_term_task.ledger.knowledge.judging.nli import Model, Odds

DEFAULT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"


class ModelError(Exception):
    """The model can't be used. The message gives the cause and the remedy."""


@lru_cache(maxsize=1)
def load(name: str) -> Model:
    """Load a model from the Hugging Face hub or a folder, once for the process."""
    try:
        # By name, so that type checking doesn't need the extra.
        torch = importlib.import_module("torch")
        transformers = importlib.import_module("transformers")
    except (ImportError, OSError) as error:
        raise ModelError(
            f"The nli judge lacks its libraries ({error}). "
            "Install them: pip install 'prefect-long-term-task[nli]'."
        ) from error
    remedy = (
        f"Set LTT_NLI_MODEL to the name or folder of an entailment model, like {DEFAULT_MODEL}."
    )
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        labels = {label.lower(): place for place, label in config.id2label.items()}
        if not labels.keys() >= set(Odds._fields):
            raise ValueError("it has no labels named entailment and contradiction")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Weights saved at half precision run many times slower on a CPU.
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False
        )
    except Exception as error:  # the hub, the disk and each file format raise their own
        raise ModelError(f"The model {name!r} didn't load ({_cause(error)}). {remedy}") from error

    def score(pairs: Sequence[tuple[str, str]]) -> list[Odds]:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        try:
            batch = tokenizer(
                premises,
                hypotheses,
                padding=True,
                truncation=True,
                max_length=512,
                return_tensors="pt",
            )
            with torch.inference_mode():
                rows = network(**batch).logits.softmax(-1).tolist()
        except Exception as error:
            raise ModelError(f"The model {name!r} failed ({_cause(error)}). {remedy}") from error
        return [Odds(row[labels["entailment"]], row[labels["contradiction"]]) for row in rows]

    return score


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
