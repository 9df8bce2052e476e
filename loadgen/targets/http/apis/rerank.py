"""A score for each of a request's documents, by how well it answers the query."""

from typing import TYPE_CHECKING, Any

from ..expected import Expected
from .base import Api

if TYPE_CHECKING:
    from .....device.graph.tensor import TensorSpec
    from ....datasets.prompts import Prompt, Prompts
    from ..reply import Reply


class Rerank(Api):
    name = "rerank"
    route = "/rerank"
    prompt_fields = ("query", "documents", "texts")
    yields_tokens = False
    usual_documents = 10
    has_query = True
    trimming_fields = ("top_n",)
    documents_field = "documents"

    def claims(self, prompts: "Prompts") -> bool:
        return self.takes(prompts[0])

    def takes(self, prompt: "Prompt") -> bool:
        return bool(prompt.query)

    def body(self, prompt: "Prompt") -> dict[str, Any]:
        return {"query": prompt.query, self.documents_field: prompt.documents}

    def other_dialect(self, refusal: bytes) -> Api:
        return _TeiRerank() if b"`texts`" in refusal else self

    def expected(self, body: dict[str, Any], width: int) -> Expected:
        count, top = len(body[self.documents_field]), body.get("top_n")
        return Expected(count, min(top, count) if type(top) is int and top > 0 else count)

    def reader(self, *, keeps_output: bool = False) -> "Reply":
        from ..vector_replies import RerankReply

        return RerankReply(keeps_output=keeps_output)

    def output_specs(self, expected: Expected) -> list["TensorSpec"]:
        from .....device.graph.tensor import TensorSpec

        return [TensorSpec("scores", "float32", (1, expected.results))]


class _TeiRerank(Rerank):
    """Text Embeddings Inference, on which Ascend's mis-tei is built, has another name for the documents."""

    documents_field = "texts"

    def expected(self, body: dict[str, Any], width: int) -> Expected:
        return super().expected(body | {"top_n": None}, width)
