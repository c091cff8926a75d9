"""`atc-det run`."""

from pathlib import Path
from typing import Annotated

import typer

from atc_det.commands.terminal import printable, say
from atc_det.runtime.errors import AtcError, Code

ArtifactPath = Annotated[Path, typer.Argument(help="The .om file.", metavar="ARTIFACT")]
Feeds = Annotated[
    Path | None, typer.Option("--input", help="An .npz file with an array for each input, or one input's .npy.")
]
Threads = Annotated[int | None, typer.Option("--threads", help="Default: the processors available.")]


def run_command(
    artifact: ArtifactPath,
    feeds: Feeds = None,
    output: Annotated[Path | None, typer.Option("--output", help="A folder that gets an .npy for each output.")] = None,
    threads: Threads = None,
    seed: Annotated[int | None, typer.Option("--seed", help="The seed of random operators.")] = None,
    stream: Annotated[int, typer.Option("--stream", help="Another stream gives other random numbers.")] = 0,
    sample_ids: Annotated[
        str | None, typer.Option("--sample_ids", help="Each row's id for random operators, as 4,5,6. Default: 0,1,2...")
    ] = None,
) -> None:
    """Run an artifact, and print each output's SHA-256."""
    from atc_det.data import tensor_files
    from atc_det.runtime.session import InferenceSession

    session = InferenceSession(artifact, threads)
    results = session.run(
        None, tensor_files.read_feeds(feeds, session.get_inputs()), seed, stream, _numbers(sample_ids)
    )
    arrays = tensor_files.as_arrays([value.name for value in session.get_outputs()], results)
    if output:
        tensor_files.write_arrays(arrays, output)
    for name, array in arrays.items():
        say(f"{tensor_files.digest(array)}  {printable(name)}  {array.dtype} {list(array.shape)}")


def _numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(word) for word in text.strip(" []").split(",")]
    except ValueError:
        raise AtcError(Code.BAD_OPTION, f"--sample_ids cannot be {text!r}. Write whole numbers, as in 4,5,6.") from None
