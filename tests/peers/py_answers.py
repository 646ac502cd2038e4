"""How a client on either Python SDK answers, and the calls that both make."""

from collections.abc import Awaitable, Callable
from typing import Any

from common import report
from mcp import types

visited: list[str] = []


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    if isinstance(params, types.ElicitRequestURLParams):
        visited.append(params.url)
        return types.ElicitResult(action="accept")
    return types.ElicitResult(action="accept", content={"confirm": True})


async def sample(
    context: object, params: types.CreateMessageRequestParams
) -> types.CreateMessageResult:
    prompt = params.messages[0].content
    assert isinstance(prompt, types.TextContent)
    content = types.TextContent(type="text", text=f"Re: {prompt.text}")
    return types.CreateMessageResult(role="assistant", model="fixed", content=content)


def text(result: types.CallToolResult) -> str:
    return "".join(block.text for block in result.content if isinstance(block, types.TextContent))


async def calls(call: Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]) -> None:
    report("call", text(await call("echo", {"text": "héllo"})))
    report("elicitation", text(await call("confirm_delete", {"filename": "a"})))
    report("sampling", text(await call("write_haiku", {"topic": "rain"})))
    report("url elicitation", [text(await call("sign_in", {"ticket": "py"})), *visited])
