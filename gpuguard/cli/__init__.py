"""The command line. Exit status: 0, 1 for an error finding, 2 for misuse or a report that cannot be written."""

import io
import sys
from typing import List, Optional

from ..policy import settings
from . import arguments as command_line
from . import output


def main(argv: Optional[List[str]] = None) -> int:
    arguments = command_line.parse(sys.argv[1:] if argv is None else argv)
    try:
        if arguments.command == "explain":
            from ..diagnosis import logs

            with io.open(sys.stdin.fileno() if arguments.file == "-" else arguments.file, "rb") as stream:
                return output.show(logs.explain(stream), arguments.json)
        options = command_line.options(arguments)
        if arguments.command == "run":
            from . import run

            return run.execute(arguments, options)
        from . import doctor

        settings.add_to_process(options)
        return output.show(doctor.examine(arguments.timeout), arguments.json)
    except (ValueError, EnvironmentError) as error:
        output.say(f"gpuguard {arguments.command}: error: {error}")
        return 2
