"""The `tallyml` command. Commands import their work when they run, so that help is instant."""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, Parameter

from tallyml.base.errors import TallyError
from tallyml.base.version import __version__
from tallyml.cli import console
from tallyml.cli.evaluate import evaluate
from tallyml.cli.inspect import inspect
from tallyml.cli.predict import predict
from tallyml.cli.quality import quality
from tallyml.cli.show import show
from tallyml.cli.signals import stoppable
from tallyml.cli.train import train

app = App(
    name="tallyml",
    help="Learn readable, exact classifiers from tables as they come.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: list[Callable[..., None]] = [inspect, train, predict, show, evaluate, quality]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        with console.reporting():
            app(arguments)
            sys.stdout.flush()
    except TallyError as error:
        console.say(f"error: {error}")
        return 1
    except MemoryError:
        console.say("error: Out of memory. Set --memory lower, so that more of the data is kept on disk.")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python must not flush again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        console.say(f"error: {error}")
        return 1
    return 0


def main() -> None:
    # Imports and compilation make millions of lasting objects, and sweeping them costs a tenth of a short run.
    gc.set_threshold(100_000, 50, 100)
    with stoppable():
        status = run(sys.argv[1:])
    gc.freeze()  # Nor is there need for a last sweep.
    sys.exit(status)
