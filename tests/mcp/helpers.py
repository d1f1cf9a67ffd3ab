import json
import os
import sys

from mcp import Client, StdioServerParameters

from tests.support.helpers import ROOT


def create_client(*flags, entry_point=("-m", "plait"), mode="auto", **environment):
    """A client that starts `plait mcp` as a subprocess."""
    parameters = StdioServerParameters(
        command=sys.executable,
        args=[*entry_point, "mcp", *map(str, flags)],
        env=os.environ | environment,
        cwd=ROOT,
    )
    return Client(parameters, mode=mode, read_timeout_seconds=120)


async def call_tool(client, name, **arguments):
    """The structured result, which the client has validated against the tool's output schema."""
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def get_tool_error(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    assert "Traceback" not in result.content[0].text
    return result.content[0].text
