"""Which functions never return. Any doubt counts as returning, so that no live code is dropped."""

import re
from typing import TYPE_CHECKING

from unforge.targets.native.code.flow import Flow
from unforge.targets.native.code.machines.dialect import Transfer
from unforge.targets.native.code.model import Instruction, Procedure
from unforge.targets.native.code.values import Imported, Values

if TYPE_CHECKING:
    from unforge.targets.native.program import Program

# Names that the C and C++ standards reserve, or that only a runtime defines.
_RESERVED = re.compile(
    r"abort|_?exit|_Exit|quick_exit|thrd_exit|pthread_exit|_{0,2}(?:sig)?longjmp(?:_chk)?"
    r"|__stack_chk_fail(?:_local)?|__stack_smash_handler|__(?:chk|fortify)_fail"
    r"|__assert_(?:fail|perror_fail|rtn|func)|__assert2|__libc_start_main|__libc_fatal"
    r"|__cxa_(?:throw|rethrow|bad_cast|bad_typeid|call_unexpected|call_terminate|end_cleanup"
    r"|pure_virtual|deleted_virtual|throw_bad_array_new_length)|_Unwind_Resume"
    r"|__clang_call_terminate|_ZSt9terminatev|_ZSt10unexpectedv|_ZSt17rethrow_exception.*"
    r"|_Z(?:N?St(?:3__1)?)\d+__throw_.*|_ZSt21__glibcxx_assert_fail.*|__ubsan_handle_\w+_abort"
)
# A program's own function may bear one of these names and mean something else.
_IMPORTED = re.compile(
    r"v?errx?|ExitProcess|ExitThread|FreeLibraryAndExitThread|RtlExitUser(?:Process|Thread)"
    r"|KeBugCheck(?:Ex)?|_?CxxThrowException|_?amsg_exit|_?invalid_parameter_noinfo_noreturn"
    r"|_?invoke_watson|__std_terminate|_?endthread(?:ex)?|\?terminate@@YAXXZ"
    r"|\?_X(?:length_error|out_of_range|bad_alloc|bad_function_call|invalid_argument)@std@@.*"
    r"|objc_exception_(?:re)?throw|_?Py_FatalError(?:Func)?|Py_Exit|g_assertion_message_expr"
)


def import_returns(name: str) -> bool:
    return not (_RESERVED.fullmatch(name) or _IMPORTED.fullmatch(name))


def slot_called(flow: Flow, instruction: Instruction) -> int | None:
    """The import slot that this one instruction transfers through, whatever came before it."""
    values = Values(flow.memory, flow.dialect, {})
    target = values.of(values.enter(instruction).target)
    return int(target) if type(target) is Imported else None


def slot_returns(flow: Flow, instruction: Instruction) -> bool:
    slot = slot_called(flow, instruction)
    fixup = None if slot is None else flow.memory.fixup_at(slot)
    return not (fixup and fixup.import_name) or import_returns(fixup.import_name)


class Returns:
    """A function returns if it, or any function that it may end in, can reach a return."""

    def __init__(self, program: "Program") -> None:
        self._program = program
        self._ends_in: dict[int, list[int] | None] = {}  # None for one that may itself return

    def __call__(self, address: int) -> bool:
        waiting, seen = [address], {address}
        while waiting:
            current = waiting.pop()
            if current not in self._ends_in:
                self._ends_in[current] = self._examine(current)
            others = self._ends_in[current]
            if others is None:
                return True
            waiting += set(others) - seen
            seen.update(others)
        return False

    def _examine(self, address: int) -> list[int] | None:
        program = self._program
        if passage := program.passage_at(address):
            _, target, slot = passage
            if target is not None:
                return [target]
            fixup = None if slot is None else program.fixup_at(slot)
            return [] if fixup and not import_returns(fixup.import_name or "") else None
        procedure = program.procedure_at(address)
        if procedure is None or procedure.address != address:
            return None
        if _RESERVED.fullmatch(program.symbol_names.get(address, "")):
            return []
        code = program.memory.stored(address, procedure.size)
        if program.dialect(procedure.thumb).epilogue.search(code):
            return None
        return self._examine_code(procedure)

    def _examine_code(self, procedure: Procedure) -> list[int] | None:
        program = self._program
        flow = Flow(program.memory, program.dialect(procedure.thumb), procedure.spans, _goes_on)
        if flow.follow(procedure.address, until_return=True):
            return None
        # A function may return only from an exception handler, which no branch leads to.
        if any(flow.follow(root, until_return=True) for root in flow.leftovers()):
            return None
        handlers_elsewhere = not procedure.declared and any(
            "fs:[0]" in instruction.operands for instruction in flow.instructions.values()
        )
        if flow.undecodable or handlers_elsewhere or not flow.instructions:
            return None
        others = []
        for site, transfer in flow.transfers.items():
            if transfer.kind == "jump" and transfer.target is None:
                if slot_returns(flow, flow.instructions[site]):
                    return None
            elif transfer.kind == "jump" and transfer.target and not flow.holds(transfer.target):
                others.append(transfer.target)
        for last in flow.overruns:
            call = final_call(flow, last)
            if call is None or (call.target is None and not procedure.declared):
                return None
            # A compiler ends a function with a call only if it knows that control stops there.
            if not procedure.declared and call.target is not None:
                others.append(call.target)
        return others


def final_call(flow: Flow, last: Instruction) -> Transfer | None:
    """The call after which control ran through nothing but filler to the function's end."""
    for back in range(24):
        instruction = flow.instructions.get(last.address - back)
        if instruction is None:
            continue
        transfer = flow.transfers.get(instruction.address)
        if transfer and transfer.kind == "call" and not transfer.condition:
            return transfer
        end = instruction.address + instruction.size
        filler = flow.past_padding(instruction.address, end) == end
        if not filler and not (flow.dialect.delay_slot and instruction is last):
            break
    return None


def _goes_on(flow: Flow, instruction: Instruction, transfer: Transfer) -> bool:
    return transfer.target is not None or slot_returns(flow, instruction)
