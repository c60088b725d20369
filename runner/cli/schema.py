"""A JSON Schema of experiment files, for editors."""

from typing import Any

from runner.config.bundled import method_config
from runner.config.keys.validate import SECTIONS, SPECS
from runner.distributions.family import likelihood_names
from runner.methods.bootstrap.schemes import SCHEMES

_INTERNAL = ("frame", "arguments")
_TEXT = {"type": "string"}
# The schema is of the long forms; these sections also have a short one.
_SHORT_FORMS = {
    "DataSpec": _TEXT,
    "Forcing": _TEXT,
    "RandomParameters": {"type": ["string", "array"]},
    "Alternative": {"type": ["string", "array"]},
    "Parameter": {"type": ["number", "string", "array", "object"], "required": ["dist"]},
}


def _as_typed(schema: Any) -> Any:
    """Allow what people write: 1e6 (text, to YAML), one item for a list, and `auto`."""
    if isinstance(schema, list):
        return [_as_typed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_typed(value) for key, value in schema.items() if key != "title"}
    kind = schema.get("type")
    if kind in ("integer", "number"):
        return schema | {"type": ["number", "string"]}
    if kind in ("array", "boolean") or (kind == "string" and "enum" not in schema):
        return schema | {"type": list(dict.fromkeys([kind, "string", "number"]))}
    return schema


def json_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    options: dict[str, list[Any]] = {}
    for section in SECTIONS:
        schema = _as_typed(section.model_json_schema())
        definitions |= schema.get("$defs", {})
        for key, option in schema["properties"].items():
            if option not in options.setdefault(key, []):
                options[key].append(option)
    for definition in definitions.values():
        definition["properties"] = {
            k: v for k, v in definition["properties"].items() if k not in _INTERNAL
        }
    definitions |= {
        name: {"anyOf": [definitions[name], short]} for name, short in _SHORT_FORMS.items()
    }
    properties: dict[str, Any] = {
        key: {"anyOf": [*each, {"type": "null"}]} for key, each in options.items()
    }
    for key in ("statistics", "unknowns", "compare"):
        properties[key]["anyOf"].append({"type": ["array", "string", "number"]})
    properties["statistics"]["anyOf"].append({"type": "object"})  # null removes an included one
    properties["scenarios"] = {"type": ["object", "null"]}
    properties["unknown_rows"]["anyOf"].append({"type": "string"})
    properties["nested"]["anyOf"].append({"type": "boolean"})
    for key, names in (("scheme", ["auto", *SCHEMES]), ("likelihood", likelihood_names())):
        properties[key]["anyOf"][0] = {"enum": names, "type": "string"}
    for key, entry in properties.items():
        defaults = {name: method_config(name)[key] for name in SPECS if key in method_config(name)}
        entry["description"] = "Default: " + "; ".join(
            f"{value} ({name})" for name, value in defaults.items()
        )
    properties |= {"method": {"enum": list(SPECS)}, "hydra": {"type": "object"}}
    properties["defaults"] = {"type": "array"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "mc-runner experiment",
        "type": "object",
        "properties": properties,
        # A file that composes may have keys of its own, to refer to.
        "if": {"required": ["defaults"]},
        "else": {"propertyNames": {"enum": list(properties)}},
        "$defs": definitions,
    }
