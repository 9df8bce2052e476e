"""A vector for each of a request's texts."""

from typing import TYPE_CHECKING, Any

from ..expected import Expected
from .base import Api

if TYPE_CHECKING:
    from .....device.graph.tensor import TensorSpec
    from ....datasets.prompts import Prompt, Prompts
    from ..reply import Reply


class Embeddings(Api):
    name = "embeddings"
    route = "/embeddings"
    prompt_fields = ("input",)
    yields_tokens = False
    usual_documents = 1

    def claims(self, prompts: "Prompts") -> bool:
        return bool(prompts[0].documents) and not prompts[0].query

    def takes(self, prompt: "Prompt") -> bool:
        return prompt.text is not None or (bool(prompt.documents) and not prompt.query)

    def body(self, prompt: "Prompt") -> dict[str, Any]:
        return {"input": prompt.text or prompt.documents}

    def expected(self, body: dict[str, Any], width: int) -> Expected:
        count = 1 if isinstance(body["input"], str) else len(body["input"])
        asked = body.get("dimensions")
        return Expected(count, count, asked if type(asked) is int and 0 < asked < 2**31 else width)

    def reader(self, *, keeps_output: bool = False) -> "Reply":
        from ..vector_replies import EmbeddingsReply

        return EmbeddingsReply(keeps_output=keeps_output)

    def output_specs(self, expected: Expected) -> list["TensorSpec"]:
        from .....device.graph.tensor import TensorSpec

        rows = () if expected.results == 1 or expected.width < 0 else (expected.results,)
        return [TensorSpec("embedding", "float32", (1, *rows, expected.width))]
