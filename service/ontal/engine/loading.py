"""Loading without slowing the device thread afterwards."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Value = TypeVar("Value")


async def on_passing_thread(function: Callable[..., Value], *arguments: object) -> Value:
    """A thread that has used torch keeps its OpenMP helpers for as long as it lives. Once those
    outnumber the cores, all of them sleep between products, and a clip takes a third longer.
    """
    thread = ThreadPoolExecutor(1, "ontal-loader")
    try:
        return await asyncio.wrap_future(thread.submit(function, *arguments))
    finally:
        thread.shutdown(wait=False)
