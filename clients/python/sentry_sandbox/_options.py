"""Turns keywords into the options of `sentry-box create`. It has no list of them, so a new option needs no change."""
import os
from collections.abc import Iterable, Mapping

Word = str | int | float | os.PathLike[str]
Option = Word | bool | None | Iterable[Word] | Mapping[str, str] | Mapping[int, int]

PAIRS = ("ro", "rw", "cow", "publish", "forward")  # those whose value may be A:B


def word_of(keyword: str, value: object) -> str:
    if isinstance(value, (str, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return str(value)
    raise TypeError(f"{keyword} takes strings, paths or numbers, not {type(value).__name__}")


def words_of(keyword: str, value: object) -> list[str]:
    if isinstance(value, Mapping) and keyword in PAIRS:
        return [f"{word_of(keyword, first)}:{word_of(keyword, second)}" for first, second in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)):
        return [word_of(keyword, item) for item in value]
    return [word_of(keyword, value)]


class CommandLine:
    """Every user of the host can read a command line, so the values of variables and secrets go in `variables`."""

    def __init__(self, options: Mapping[str, Option]) -> None:
        self.arguments: list[str] = []
        self.variables: dict[str, str] = {}
        for keyword, value in options.items():
            if value is None or value is False:
                continue
            name = keyword.rstrip("_").replace("_", "-")
            if name in ("env", "envs"):
                self.add_variables(value)
            elif name in ("secret", "secrets"):
                self.add_secrets(value)
            elif value is True:
                self.arguments.append(f"--{name}")
            else:
                self.arguments += [f"--{name}={word}" for word in words_of(keyword, value)]

    def add_variables(self, value: Option) -> None:
        if isinstance(value, Mapping):
            for name, text in value.items():
                self.add_variable(str(name), word_of("env", text))
            return
        for setting in words_of("env", value):
            name, has_value, text = setting.partition("=")
            if has_value:
                self.add_variable(name, text)
            else:
                self.arguments.append(f"--env={name}")

    def add_variable(self, name: str, text: str) -> None:
        """Under another name, since one such as PATH or HOME would act on sentry-box itself."""
        if not name or "=" in name:
            raise ValueError('the name of a variable must not be empty or hold "="')
        carrier = f"SENTRY_VALUE_{len(self.variables)}"
        self.variables[carrier] = text
        self.arguments.append(f"--env-from={name}={carrier}")

    def add_secrets(self, value: Option) -> None:
        secrets: Mapping[str, str | None]
        if isinstance(value, Mapping):
            secrets = {str(rule): word_of("secret", text) for rule, text in value.items()}
        else:
            secrets = dict.fromkeys(words_of("secret", value))
        for rule, text in secrets.items():
            name, _, host = rule.partition("@")
            if not name.isidentifier() or not host or "=" in host:  # it may hold the value, so it is not quoted
                raise ValueError('write a secret as "NAME@HOST", or with its value as {"NAME@HOST": value}')
            if text is not None and self.variables.setdefault(name, text) != text:
                raise ValueError(f"the secret {name} has two values; give each a name of its own")
            self.arguments.append(f"--secret={rule}")
