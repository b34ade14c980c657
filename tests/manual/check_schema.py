"""Holds the schema against every shipped config, and against faulty ones. Usage: PROGRAM"""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

from jsonschema import Draft7Validator

schema = json.loads(subprocess.check_output([sys.argv[1], "schema"]))
Draft7Validator.check_schema(schema)
validator = Draft7Validator(schema)

configs = {
    file.stem: json.loads(re.sub(r"^ *//.*", "", file.read_text(), flags=re.MULTILINE))
    for file in (Path(__file__).resolve().parents[2] / "configs").glob("*.json")
}
for config in configs.values():
    validator.validate(config | {"$schema": "schema.json"})

for node, key, value in [
    ("codes", "lamda", 1),
    ("codes", "lambda", 0),
    ("codes", "energy", "E3"),
    ("codes", "batch", 1.5),
    ("movie", "path", []),
    ("movie", "color", "yes"),
    ("white", "type", "whitten"),
    ("white", "type", "limit"),
    ("subspaces", "group_size", 65),
]:
    faulty = copy.deepcopy(configs["movie"])
    faulty["nodes"][node][key] = value
    assert not validator.is_valid(faulty), (node, key, value)
