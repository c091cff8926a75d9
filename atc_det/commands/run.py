"""`atc-det run`."""

from pathlib import Path
from typing import Annotated

import typer

from atc_det.commands.terminal import printable, say


def run_command(
    artifact: Annotated[Path, typer.Argument(help="The .om file.", metavar="ARTIFACT")],
    feeds: Annotated[
        Path | None, typer.Option("--input", help="An .npz file with an array for each input, or one input's .npy.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", help="A folder that gets an .npy for each output.")] = None,
    threads: Annotated[int | None, typer.Option("--threads", help="Default: the processors available.")] = None,
    seed: Annotated[int | None, typer.Option("--seed", help="The seed of random operators.")] = None,
) -> None:
    """Run an artifact, and print each output's SHA-256."""
    from atc_det import tensor_files
    from atc_det.runtime.session import InferenceSession

    session = InferenceSession(artifact, threads)
    results = session.run(None, tensor_files.read_feeds(feeds, session.get_inputs()), seed=seed)
    arrays = tensor_files.as_arrays([value.name for value in session.get_outputs()], results)
    if output:
        tensor_files.write_arrays(arrays, output)
    for name, array in arrays.items():
        say(f"{tensor_files.digest(array)}  {printable(name)}  {array.dtype} {list(array.shape)}")
