"""Try models on a local web page, or through a JSON API. It needs the serve extra.

python -m medcap.serve runs=[RUN]
python -m medcap.serve runs=[RUN,RUN] port=7860
python -m medcap.serve runs=[RUN] host=0.0.0.0 token_file=token.txt
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.errors import require
from medcap.serving.access import TOKEN_VARIABLE, Access
from medcap.serving.limits import Limits


@dataclass(frozen=True)
class Options:
    runs: tuple[Path, ...] = option("the models: run folders, checkpoints, exported folders or hf:OWNER/NAME")
    port: int = option("the port to listen on; 0 takes a free one", 7860)
    host: str = option("the address to listen on", "127.0.0.1")
    token_file: Path | None = option(
        f"a file with the token that clients send; or set {TOKEN_VARIABLE}, or let medcap make one", None
    )
    captions: bool = option("allow a model that answers with your own training captions", False)
    max_upload_mb: int = option("the largest request, in MB", Limits.max_upload_mb)
    max_unpacked_mb: int = option("the largest zip once unpacked, in MB", Limits.max_unpacked_mb)
    max_queue: int = option("the most requests in hand; a further one is told 'busy'", Limits.max_queue)
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    trust: bool = option("let the checkpoints build classes from outside medcap", False)


def serve(options: Options) -> None:
    access = Access.read(options.host, options.token_file)
    limits = Limits(options.max_upload_mb, options.max_unpacked_mb, options.max_queue)
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require(module, "serve", "medcap.serve")
    from medcap.serving.server import address_of, listen, run_server

    with listen(options.host, options.port) as listener:  # Before the models, which are slow to load.
        from medcap.serving.app import create_app
        from medcap.serving.models import load_models

        models = load_models(
            options.runs, trust=options.trust, device=options.device, captions=options.captions
        )
        app = create_app(models, limits, access)
        address = address_of(listener) + f"/?token={access.token}" * access.is_made
        print(f"Serving {', '.join(models)} at {address} (Ctrl+C stops it)", flush=True)
        run_server(app, listener)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, serve, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
