"""The format's JSON Schema."""

import json

from pydantic.json_schema import GenerateJsonSchema

from pwgraph._graph.formats.native.models import FORMAT_VERSION, Graph


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_text() -> str:
    schema = Graph.model_json_schema(schema_generator=_Generator)
    schema["title"] = f"pwgraph graph, format version {FORMAT_VERSION}"
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2) + "\n"
