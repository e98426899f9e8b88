"""The routes, and the queue in front of the one thread that runs the models."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from medcap.analysis.overlays import heat_colours
from medcap.serving.access import Access
from medcap.serving.batch import Batch
from medcap.serving.description import describe
from medcap.serving.limits import MAX_FILES, MAX_RESULTS, MAX_ZIP_ENTRIES, RETRY_SECONDS, Limits
from medcap.serving.models import ServedModel
from medcap.serving.schema import Health, Info, PredictOptions, Refusal, Results
from medcap.serving.uploads import received
from medcap.version import __version__

_SCRIPTS = ("models", "cards", "folders", "table", "connection", "page")
_PAGE_FILES = {
    "/": ("serving/page/index.html", "text/html"),
    **{f"/{name}.js": (f"serving/page/{name}.js", "text/javascript") for name in _SCRIPTS},
    "/page.css": ("serving/page/page.css", "text/css"),
    "/drawing.js": ("analysis/pages/drawing.js", "text/javascript"),
    "/base.css": ("analysis/pages/page.css", "text/css"),
}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "maxItems": MAX_FILES}
_FORM = {"schema": {"type": "object", "required": ["files"], "properties": {"files": _FILES}}}
_REFUSALS = {
    400: "The body is not a form of files, or has too many.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin header is another site's.",
    408: "The upload stalled.",
    413: "The upload is too large.",
    422: "An option is not valid.",
    503: "The queue is full. Retry-After gives the seconds to wait.",
}


def create_app(models: Mapping[str, ServedModel], limits: Limits, access: Access) -> FastAPI:
    worker, queue = ThreadPoolExecutor(1), set[Request]()
    about = _describe(models, limits)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with worker:  # Waiting for it lets it delete the upload in hand.
            yield

    async def check_site(request: Request) -> None:
        if access.is_foreign(request.headers.get("host", ""), request.headers.get("origin")):
            raise HTTPException(
                403, "This server answers only its own page. Open it at localhost or 127.0.0.1."
            )

    async def check_token(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not access.accepts(given.credentials if given else ""):
            message = "The token is missing or wrong. Send it in the header 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    private = [Depends(check_token)]
    app = FastAPI(
        title="medcap",
        summary="Concepts and captions for medical images. Research software, and not a medical device.",
        version=__version__,
        openapi_url=None,  # This also removes /docs, which loads scripts from another host.
        dependencies=[Depends(check_site)],
        lifespan=lifespan,
        exception_handlers={RequestValidationError: _bad_option, ClientDisconnect: _nobody_listens},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.post(
        "/predict",
        dependencies=private,
        responses={code: {"model": Refusal, "description": why} for code, why in _REFUSALS.items()},
        openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": _FORM}}},
    )
    async def predict(request: Request, options: Annotated[PredictOptions, Query()]) -> Results:
        """Every run's answers for images, DICOM or NIfTI files, and zips. A bad file's result has an `error`."""
        if len(queue) >= limits.max_queue:
            message = f"The server is busy. Try again in {RETRY_SECONDS} seconds."
            raise HTTPException(503, message, {"Retry-After": str(RETRY_SECONDS)})
        queue.add(request)
        try:
            async with received(request, limits.max_upload_mb) as uploads:
                batch = Batch(models, limits, options)
                hang_up = asyncio.ensure_future(
                    request.receive()
                )  # After the body, only that is left to come.
                hang_up.add_done_callback(lambda _: batch.abandoned.set())
                try:
                    return await asyncio.wrap_future(worker.submit(batch.run, uploads))
                finally:
                    hang_up.cancel()
        finally:
            queue.remove(request)

    @app.get("/health")
    async def health() -> Health:
        """It answers while a model works, and needs no token."""
        return Health(status="ok", queue=len(queue))

    @app.get("/info", dependencies=private)
    async def info() -> Info:
        """The runs and the limits."""
        return about

    @app.get("/openapi.json", dependencies=private, include_in_schema=False)
    async def openapi() -> dict[str, Any]:
        return app.openapi()

    for route in _PAGE_FILES:
        app.get(route, include_in_schema=False)(_page_file)
    return app


def _describe(models: Mapping[str, ServedModel], limits: Limits) -> Info:
    runs = [describe(name, model) for name, model in models.items()]
    fixed = {"max_files": MAX_FILES, "max_results": MAX_RESULTS, "max_zip_entries": MAX_ZIP_ENTRIES}
    colours = heat_colours().ravel().tolist()
    return Info(version=__version__, runs=runs, limits=asdict(limits) | fixed, heat_colours=colours)


async def _page_file(request: Request) -> Response:
    file, kind = _PAGE_FILES[request.scope["route"].path]
    return Response((Path(__file__).parents[1] / file).read_bytes(), media_type=kind)


async def _bad_option(request: Request, error: RequestValidationError) -> Response:
    faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    return JSONResponse(
        {"detail": f"{faults}. The options are {' and '.join(PredictOptions.model_fields)}."}, 422
    )


async def _nobody_listens(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=400)
