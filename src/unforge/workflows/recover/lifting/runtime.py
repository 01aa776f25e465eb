"""Calls that x86 compilers add for their own ends, and that keep no calling convention."""

from unforge.targets.native.code.model import Call
from unforge.workflows.recover.ir.values import node
from unforge.workflows.recover.lifting.code import Code
from unforge.workflows.recover.lifting.instructions import Processor

_LARGEST = 96  # bytes


def role_of(code: Code, call: Call) -> str | None:
    """The register that a call puts its own address in, or "probe" if it probes the stack."""
    program = code.program
    if program.image.machine == "aarch64" or call.tail:
        return "probe" if "chkstk" in (call.name or "") else None
    procedure = program.procedure_at(call.target) if call.target else None
    if not procedure or procedure.address != call.target or procedure.size > _LARGEST:
        return None
    texts = [instruction.text for instruction in program.listing(procedure).instructions]
    if texts[1:2] == ["ret"] and texts[0].endswith(", dword ptr [esp]"):
        return texts[0].split()[1].rstrip(",")
    steps_by_pages = any(text.startswith("sub") and text.endswith(", 0x1000") for text in texts)
    is_windows = program.image.format == "pe"
    return (
        "probe" if is_windows and steps_by_pages and not program.listing(procedure).calls else None
    )


def run_role(cpu: Processor, role: str, after: int) -> None:
    """`after` is the address that the call returns to."""
    machine = cpu.machine
    if role != "probe":
        cpu.put(role, node("address", machine.bits, (), after))
        return
    following = next(each for each in cpu.code.listing.instructions if each.address == after)
    if machine.bits == 32 and following.text != "sub esp, eax":  # this kind makes the room too
        cpu.put("esp", cpu.allocate(cpu.get("esp"), cpu.get("eax")))
