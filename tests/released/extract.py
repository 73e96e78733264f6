"""Make `examples.yaml` from the released docs. The only argument is the folder of its checkout."""

import re
import sys
from pathlib import Path

import yaml

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SHELL = ("sh", "console")
COMMAND_IN_PROSE = re.compile(r"`((?:python|make|pip|source|scancel|-m) [^`]+)`")
TABLE_OF_KEYS = re.compile(r"^\| Key \| Default \|.*\n.*\n((?:\|.*\n)+)", re.MULTILINE)
ACTIVATION = re.compile(r"^\| `(\w+_impl)/activations.py` \| `(.*)` \|$", re.MULTILINE)


def commands_in(language, text):
    lines = re.sub(r" *\\\n *", " ", text).splitlines()
    if language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [re.sub(r" +# .*", "", line) for line in lines]


def extract(checkout):
    """Return the examples. A block without a language is output or a diagram, and is left out."""
    blocks, commands, keys, activations = {}, [], [], {}
    for page in [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        found = BLOCK.findall(text)
        code = [body for language, body in found if language not in ("", *SHELL)]
        blocks |= {f"{page.stem}-{number}": body for number, body in enumerate(code, 1)}
        for language, body in found:
            commands += commands_in(language, body) if language in SHELL else []
        for line in COMMAND_IN_PROSE.findall(BLOCK.sub("", text)):
            commands.append(f"python run.py {line}" if line.startswith("-m") else line)
        for row in "".join(TABLE_OF_KEYS.findall(text)).splitlines():
            keys += re.findall(r"`(.*?)`", row.split("|")[1])
        activations |= dict(ACTIVATION.findall(text))
    files = sorted(checkout.glob("examples/*.py"))
    return {
        "commands": list(dict.fromkeys(commands)),
        "keys": list(dict.fromkeys(keys)),
        "activations": activations,
        "blocks": blocks,
        "files": {f"examples/{file.name}": file.read_text(encoding="utf-8") for file in files},
    }


def represent_text(dumper, text):
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


if __name__ == "__main__":
    yaml.SafeDumper.add_representer(str, represent_text)
    examples = yaml.safe_dump(extract(Path(sys.argv[1])), sort_keys=False, width=1000)
    header = "# Written by extract.py from the README, the docs and examples/ of commit 8da1974.\n"
    Path(__file__).with_name("examples.yaml").write_text(header + examples, encoding="utf-8")
