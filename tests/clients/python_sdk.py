"""Usage: python_sdk.py legacy|auto URL|BINARY, in a folder with calculator.so and plugins/.

Drops the calculator in, waits to be told, and prints the protocol's version and 6 * 7.
"""

import asyncio
import contextlib
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode, target):
    server = target
    if not target.startswith("http"):
        server = StdioServerParameters(command=target, args=["serve"], env=dict(os.environ))
    changed = asyncio.Event()

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            changed.set()

    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            Client(server, mode=mode, message_handler=on_message)
        )

        async def names():
            return [tool.name for tool in (await client.list_tools()).tools]

        before = await names()
        assert "read_file" in before and "calculator" not in before, before
        news = changed.wait
        if mode == "auto":
            changes = await stack.enter_async_context(client.listen(tools_list_changed=True))
            news = aiter(changes).__anext__
        typed = await client.call_tool("mirror", {"point": {"x": 1, "y": 2}})
        assert typed.structured_content == {"x": 2, "y": 1}, typed

        os.rename("calculator.so", "plugins/calculator.so")
        await news()

        assert "calculator" in await names()
        result = await client.call_tool("calculator", {"operation": "mul", "a": 6, "b": 7})
        print(client.protocol_version, result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
