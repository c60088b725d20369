"""Hydra's ways to look at a configuration: --cfg, --help's groups, and tab completion."""

import os
import sys
from contextlib import suppress
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.completion_plugin import CompletionPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.cli.invocation import Invocation
from runner.cli.options import parsed
from runner.config.bundled import method_config
from runner.config.draft import Draft, read_draft
from runner.config.keys.validate import SPECS
from runner.config.references import escaped
from runner.config.yaml_text import dump_as_typed
from runner.errors import InputError, located, suggestion

# A file cannot hold these.
_UNSHOWN = ("_target_", "executor", "scheduler")


def _composed(draft: Draft, overrides: dict[str, Any], resolve: bool) -> dict[str, Any]:
    draft, overrides = draft.chosen(overrides, is_final=resolve)
    settings = draft.with_overrides(overrides)
    if resolve:
        own = {key: escaped(value, key) for key, value in draft.settled(overrides).items()}
        settings = own | ({"hydra": settings["hydra"]} if "hydra" in settings else {})
    method = str(settings.get("method")).strip().lower()
    defaults = method_config(method if method in SPECS else "fit")
    settings = settings | {key: each for key, each in defaults.items() if key not in settings}
    return {key: value for key, value in settings.items() if key not in _UNSHOWN}


def show_config(invocation: Invocation, part: str, resolve: bool, package: str | None) -> None:
    if invocation.swept:
        raise InputError(f"--cfg shows one job. Give one value for {min(invocation.swept)}.")
    draft = invocation.draft()
    with located(draft.origin.removesuffix(": ") or "--cfg"):
        settings: Any = _composed(draft, invocation.fixed, resolve)
    hydra = {"hydra": settings.pop("hydra", {})}
    settings = {"job": settings, "hydra": hydra, "all": settings | hydra}[part]
    for key in package.split(".") if package and package != "_global_" else ():
        if not isinstance(settings, dict) or key not in settings:
            raise InputError(f"--package: there is no '{package}'.")
        settings = settings[key]
    print(dump_as_typed(settings), end="")


def _draft_so_far(invocation: Invocation) -> Draft:
    with suppress(InputError):
        return invocation.draft()
    return read_draft({}, invocation.folders)


def groups_text(invocation: Invocation) -> str:
    groups = _draft_so_far(invocation).groups
    tops = groups.subgroups()
    names = sorted([*tops, *(f"{top}/{each}" for top in tops for each in groups.subgroups(top))])
    lines = [f"  {name}: {', '.join(groups.options(name))}" for name in names]
    return "Groups, chosen as group=option:\n" + "\n".join(lines)


class _Completions:
    """What Hydra's completion asks of a loader, for the command that is being typed."""

    def __init__(self) -> None:
        words = os.environ.get("COMP_LINE", "").split()[1:]
        try:
            options = parsed(words)
            options.words = [
                each for each in options.words if "=" in each[:-1] or os.path.isfile(each)
            ]
            self.invocation = Invocation.parse(options.words, options)
        except InputError:
            self.invocation = Invocation.parse([], parsed([]))
        self.draft = _draft_so_far(self.invocation)
        self.get_group_options = self.draft.groups.get_group_options

    def load_configuration(self, **_: Any) -> DictConfig:
        with suppress(InputError):
            return OmegaConf.create(escaped(_composed(self.draft, self.invocation.fixed, False)))
        return OmegaConf.create()


def complete(words: list[str]) -> None:
    """Hydra's plugins do the work, for each shell."""
    plugins: dict[str, Any] = {
        getattr(each, "provides")(): each  # noqa: B009
        for each in Plugins.instance().discover(CompletionPlugin)
    }
    action, _, shell = "".join(words[:1]).partition("=")
    if action not in ("install", "uninstall", "query") or shell not in plugins:
        hint = suggestion(shell, plugins, "shells")
        raise InputError(f"-sc: give install=SHELL or uninstall=SHELL. {hint}")
    sys.argv[0] = "mc-runner"  # the name that a plugin installs itself for
    plugin = plugins[shell](_Completions())
    with suppress(OmegaConfBaseException):  # a word that leads nowhere
        plugin.query(None) if action == "query" else getattr(plugin, action)()
