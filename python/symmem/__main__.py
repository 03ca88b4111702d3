"""The `symmem` command: becomes the executable that the package holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these two, and the ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = str(Path(__file__).parent / "bin" / "symmem")
    words = sys.argv[1:]
    if words[:1] == ["report"]:  # Its peers are those that are installed beside this package.
        words[1:1] = ["--python", sys.executable]
    os.execv(command, [command, *words])


if __name__ == "__main__":
    main()
