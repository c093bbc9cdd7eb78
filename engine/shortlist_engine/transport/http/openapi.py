"""The OpenAPI description of the HTTP API, from the protos' descriptors and comments."""

import ast
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from itertools import pairwise

from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from shortlist.rpcs import RPCS, Rpc
from shortlist_engine.transport.access import NEEDED
from shortlist_engine.transport.http.json_form import LONG_INTEGERS

Schema = dict[str, object]

_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.Value": {},
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
}
_SCALARS: dict[int, Schema] = {
    Field.CPPTYPE_STRING: {"type": "string"},
    Field.CPPTYPE_BOOL: {"type": "boolean"},
    Field.CPPTYPE_DOUBLE: {"type": "number", "format": "double"},
    Field.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    Field.CPPTYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    **{kind: {"type": ["string", "integer"], "format": "int64"} for kind in LONG_INTEGERS},
}
_ERROR: Schema = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": "A gRPC status, such as invalid_argument."},
        "message": {"type": "string"},
    },
}


@cache
def description() -> bytes:
    schemas = {"Error": _ERROR}
    paths = {rpc.path: {"post": _operation(rpc, schemas)} for rpc in RPCS.values() if not rpc.streams}
    bearer = {"type": "http", "scheme": "bearer", "description": "An API key or a browser token."}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Shortlist", "version": version("shortlist")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": bearer}},
        "security": [{"bearer": []}, {}],
    }
    return json.dumps(document).encode()


def _operation(rpc: Rpc, schemas: dict[str, Schema]) -> Schema:
    def content(schema: Schema) -> Schema:
        return {"content": {"application/json": {"schema": schema}}}

    comment = _comments().get(f"{rpc.service}Servicer.{rpc.name}", "")
    return {
        "operationId": rpc.name,
        "tags": [rpc.service],
        "description": f"{comment} A key needs the scope {NEEDED[rpc.service]}.",
        "requestBody": {"required": True, **content(_message(rpc.request, schemas))},
        "responses": {
            "200": {"description": "The answer.", **content(_message(rpc.response, schemas))},
            "default": {"description": "An error.", **content({"$ref": "#/components/schemas/Error"})},
        },
    }


def _message(kind: type[Message], schemas: dict[str, Schema]) -> Schema:
    """A reference to the message's schema, which is added to `schemas` with all that it refers to."""
    message = kind.DESCRIPTOR
    if message.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[message.full_name]
    if message.name not in schemas:
        properties: Schema = {}
        comment = _comments().get(message.name, "")
        schemas[message.name] = {"type": "object", "description": comment, "properties": properties}
        for field in message.fields:
            comment = _comments().get(f"{message.name}.{field.name}", "")
            schema = _field(field, schemas)  # type: ignore[arg-type]
            properties[field.json_name] = schema | {"description": comment}
    return {"$ref": f"#/components/schemas/{message.name}"}


def _field(field: Field, schemas: dict[str, Schema]) -> Schema:
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = _field(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": values}
    if field.message_type:
        one = _message(GetMessageClass(field.message_type), schemas)
    elif field.enum_type:
        one = {"type": "string", "enum": [value.name for value in field.enum_type.values]}
    else:
        one = _SCALARS[field.cpp_type]
    return {"type": "array", "items": one} if field.is_repeated else one


@cache
def _comments() -> dict[str, str]:
    """By `Class` and `Class.member`. Descriptors drop the comments, but the stubs have them as docstrings."""
    found = {}
    for stub in files("shortlist.v1").iterdir():
        if not stub.name.endswith(("_pb2.pyi", "_pb2_grpc.py")):
            continue
        for owner in ast.walk(ast.parse(stub.read_text("utf-8"))):
            if not isinstance(owner, ast.ClassDef):
                continue
            found[owner.name] = ast.get_docstring(owner)
            for member, following in pairwise([*owner.body, None]):
                match member, following:
                    case ast.FunctionDef(name=name) as function, _:
                        found[f"{owner.name}.{name}"] = ast.get_docstring(function)
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(
                        value=ast.Constant(value=str(text))
                    ):
                        found[f"{owner.name}.{name}"] = text
    return {name: " ".join(text.split()) for name, text in found.items() if text}
