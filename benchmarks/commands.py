"""A target that is a whole process, started afresh each time."""

import subprocess
from collections.abc import Callable


def create_command_runner(command: list[str]) -> Callable[[list[str]], str]:
    return lambda arguments: (
        subprocess.run([*command, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    )
