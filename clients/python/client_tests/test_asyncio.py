import asyncio
import unittest

from sentry_sandbox import AsyncSandbox, SandboxNotFoundError

from .support import JAIL


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.box = await AsyncSandbox.create(no_cwd=True, **JAIL)
        self.addAsyncCleanup(self.box.close)

    async def test_a_block_makes_and_ends_a_box(self) -> None:
        async with AsyncSandbox(no_cwd=True, **JAIL) as box:
            await box.files.write("/tmp/a", "hi" * 1_000_000)
            self.assertEqual(await box.files.read("/tmp/a"), (await box.run("cat /tmp/a")).stdout)
        with self.assertRaises(SandboxNotFoundError):
            await box.run("true")

    async def test_commands_run_side_by_side(self) -> None:
        await self.box.run("mkfifo /tmp/fifo")
        reader, *_ = await asyncio.gather(self.box.run("cat /tmp/fifo", timeout=20), self.box.run("echo a >/tmp/fifo"))
        self.assertEqual(reader.stdout, "a\n")
        results = await asyncio.gather(*(self.box.run(["echo", str(number)]) for number in range(50)))
        self.assertEqual([int(result.stdout) for result in results], list(range(50)))

    async def test_code_runs_in_the_order_of_the_calls(self) -> None:
        ran = await asyncio.gather(*map(self.box.run_code, ["a = []", "a.append(1)", "a.append(2)", "a"]))
        self.assertEqual(ran[-1].text, "[1, 2]")

    async def test_cancelling_kills_a_command_and_interrupts_code(self) -> None:
        heard: asyncio.Queue[str] = asyncio.Queue()
        tasks: list[asyncio.Task[object]] = [
            asyncio.create_task(self.box.run("echo; exec sleep 60", on_stdout=heard.put)),
            asyncio.create_task(self.box.run_code("x = 1; print()\nwhile True: pass", on_stdout=heard.put))]
        for task in tasks:
            await heard.get()
        for task in tasks:
            task.cancel()
        self.assertEqual((await self.box.run_code("x")).text, "1")
        while any(process["name"] == "sleep" for process in await self.box.ps()):
            await asyncio.sleep(0.01)

    async def test_a_background_command_streams_unasked(self) -> None:
        heard: asyncio.Queue[str] = asyncio.Queue()
        handle = await self.box.run("echo ready; sleep 60", background=True, on_stdout=heard.put_nowait)
        self.assertEqual(await heard.get(), "ready\n")
        with self.assertRaises(TimeoutError):
            await handle.wait(0.05)
        await handle.kill(15)
        self.assertEqual((await handle.wait()).exit_code, 143)
