"""Proxmox VE, by fakepve, in front of the lab's HTTP power switches. It runs in real time.

Usage: fake_proxmox.py SETTINGS

SETTINGS is a JSON file. Each machine is a VM on a host of its own. A PATCH of /NAME on the control port
sets attributes of that VM, or with `online` and `may_stop` its host's state and the token's rights.
"""

import asyncio
import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from aiohttp import web
from fakepve import FakePve
from fakepve.model import FakeVm

SETTINGS = json.loads(Path(sys.argv[1]).read_text())
TOKEN_ID, TOKEN_SECRET = SETTINGS["token"].split("=")


class SwitchedVm(FakeVm):  # type: ignore[misc]  # fakepve has no types
    def ask_switch(self, order: dict[str, str] | None = None) -> bytes:
        url = SETTINGS["switch"].replace("{node}", self.name)
        body = json.dumps(order).encode() if order else None
        with urlopen(Request(url, body, {"Authorization": f"Bearer {TOKEN_SECRET}"})) as response:
            return bytes(response.read())

    @property
    def status(self) -> str:
        return "running" if json.loads(self.ask_switch())["power"] == "On" else "stopped"

    @status.setter
    def status(self, status: str) -> None:
        if status != self.status:
            self.ask_switch({"power": "On" if status == "running" else "Off"})


async def main() -> None:
    pve = FakePve(host="127.0.0.1", port=SETTINGS["port"])
    pve.time_scale = 1.0
    pve.apitokens[TOKEN_ID] = TOKEN_SECRET
    pve.grant(TOKEN_ID, "/vms", "VM.Audit")
    for vmid, (name, uuid) in enumerate(SETTINGS["machines"].items(), 100):
        vm = SwitchedVm(vmid, name, f"pve-{name}", "running", config={"smbios1": f"uuid={uuid}"})
        vm.stop_secs = vm.start_secs = 1
        pve.vms.append(vm)
        pve.add_node(vm.node)
        pve.grant(TOKEN_ID, f"/vms/{vmid}", "VM.PowerMgmt")

    async def change(request: web.Request) -> web.Response:
        vm = next(vm for vm in pve.vms if vm.name == request.match_info["name"])
        changes = await request.json()
        if not changes.pop("may_stop", True):
            pve.acl[TOKEN_ID].remove((f"/vms/{vm.vmid}", {"VM.PowerMgmt"}))
        for name, value in changes.items():
            setattr(vm, name, value)
        pve.add_node(vm.node, online=getattr(vm, "online", True))
        return web.Response()

    control = web.Application()
    control.router.add_patch("/{name}", change)
    runner = web.AppRunner(control)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", SETTINGS["control_port"]).start()
    await pve.start(SETTINGS["certificate"], SETTINGS["key"])
    print("listening", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
