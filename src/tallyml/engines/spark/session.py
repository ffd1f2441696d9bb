"""Starting a Spark session, for the command line. Importing this needs no PySpark."""

import os
import shutil
import sys
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tallyml.base.errors import TallyError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

INSTALL = "Install it with: pip install 'tallyml[spark]'"
CONNECT_SECONDS = 20


def require_pyspark() -> None:
    if find_spec("pyspark") is None:
        raise TallyError(f"Running on Spark needs PySpark, which is not installed. {INSTALL}")
    import pyspark

    if tuple(map(int, pyspark.__version__.split(".")[:2])) < (4, 3):
        raise TallyError(f"Running on Spark needs PySpark 4.3 or newer, and this is {pyspark.__version__}. {INSTALL}")


def has_java() -> bool:
    """Spark looks only in JAVA_HOME if that is set."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=os.path.join(home, "bin") if home else None) is not None


def open_session(address: str) -> SparkSession:
    """A session on a master, such as local[4] or yarn, or on a Spark Connect server at sc://HOST."""
    require_pyspark()
    from pyspark.sql import SparkSession

    # PySpark warns of pandas versions on every job, and these jobs use no pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    builder = SparkSession.builder.appName("tallyml")
    if address.startswith("sc://"):
        _require_server(address)
        builder = builder.remote(address)
    elif not has_java():
        raise TallyError(
            "Spark needs Java 17 or newer, and none was found. Install it or correct JAVA_HOME, "
            "or give the address of a Spark Connect server (sc://HOST), which needs no Java here."
        )
    else:
        if address.startswith("local"):
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # A task's error is reported once, by tallyml, and not also as pages of stack traces.
        builder = builder.master(address).config("spark.log.level", "OFF").config("spark.ui.showConsoleProgress", False)
    try:
        return builder.getOrCreate()
    except Exception as error:
        raise TallyError(
            f"Cannot start Spark at {address.partition(';')[0]}: {_reason(error)} Check that Java is 17 or newer, and "
            "give a master such as local[4], spark://HOST:7077 or yarn, or a Spark Connect URL such as sc://HOST."
        ) from error


def _require_server(url: str) -> None:
    """PySpark alone would go on trying, in silence, for minutes."""
    try:
        import grpc
        from pyspark.sql.connect.client import DefaultChannelBuilder
    except ImportError as error:
        raise TallyError(f"Spark Connect lacks a package: {_reason(error)} {INSTALL}") from error
    shown = url.partition(";")[0]  # What follows may be a token.
    try:
        with DefaultChannelBuilder(url).toChannel() as channel:
            grpc.channel_ready_future(channel).result(CONNECT_SECONDS)
    except grpc.FutureTimeoutError:
        raise TallyError(f"No Spark Connect server answers at {shown}. Check the host and the port.") from None
    except ValueError:
        raise TallyError(f"{shown} is no Spark Connect URL. Write it as sc://HOST:PORT/;NAME=VALUE.") from None


def _reason(error: Exception) -> str:
    lines = str(getattr(error, "java_exception", error)).strip().splitlines()
    return (lines[0] if lines else type(error).__name__).rstrip(".") + "."
