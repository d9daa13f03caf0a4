"""Adds the old module names to the wheel, so that the source tree need not hold them."""

import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
RETIRED = "zcode_tool_retired"


def alias(old, sources):
    lines = [f'"""The old name {old}. Generated; new code should use zcode_toolkit.api."""', f"import {RETIRED}"]
    has_adapter = (HERE / RETIRED / f"{old}.py").exists()
    if len(sources) == 1 and not has_adapter:  # The very same module, so that setting a name in it still has effect.
        lines += ["import sys", f"import zcode_toolkit.{sources[0]} as module", "sys.modules[__name__] = module"]
        return lines
    for source in sources:
        module, _, names = source.partition(": ")
        lines.append(f"from zcode_toolkit.{module} import {names or '*'}")
    if has_adapter:
        lines.append(f"from {RETIRED}.{old} import *")
    return lines


class AliasHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        for old, sources in runpy.run_path(str(HERE / "old_names.py"))["OLD_MODULES"].items():
            path = Path(self.scratch.name, f"{old}.py")
            path.write_text("\n".join(alias(old, sources)) + "\n", encoding="utf-8")
            build_data["force_include"][str(path)] = path.name
        for path in (HERE / RETIRED).glob("*.py"):
            build_data["force_include"][str(path)] = f"{RETIRED}/{path.name}"

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
