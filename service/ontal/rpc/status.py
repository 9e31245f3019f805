"""The status code of each refusal."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from ontal import errors
from ontal_models.errors import InputError
from ontal_models.registry.store import UnknownModel

log = logging.getLogger(__name__)

STATUS_CODES: dict[type, grpc.StatusCode] = {
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.StreamExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.StreamRemoved: grpc.StatusCode.ABORTED,
    errors.OverCapacity: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.IdleTooLong: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.NotReady: grpc.StatusCode.FAILED_PRECONDITION,
    errors.CursorExpired: grpc.StatusCode.OUT_OF_RANGE,
    errors.ServerStopping: grpc.StatusCode.UNAVAILABLE,
    errors.StoreDown: grpc.StatusCode.UNAVAILABLE,
    errors.Interrupted: grpc.StatusCode.UNAVAILABLE,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
}
MAX_DETAILS_LENGTH = 800  # clients drop trailers of more than a few kilobytes


@asynccontextmanager
async def status_codes(context: grpc.aio.ServicerContext) -> AsyncIterator[None]:
    try:
        yield
    except InputError as error:
        code = next(STATUS_CODES[kind] for kind in type(error).__mro__ if kind in STATUS_CODES)
        await context.abort(code, str(error)[:MAX_DETAILS_LENGTH])
    except grpc.aio.InternalError:  # the client left while we wrote
        raise
    except Exception:
        log.exception("A call failed.")
        await context.abort(grpc.StatusCode.INTERNAL, "The server failed; its log has the cause.")
