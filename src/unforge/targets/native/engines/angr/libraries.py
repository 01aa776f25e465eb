"""Prototypes of the C library and of Windows, by the name of an import."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import angr_data
import msgspec
from angr import sim_type
from angr.procedures import definitions
from angr.utils.types import dereference_simtype_by_lib

from unforge.targets.native.engines.angr.conventions import convention
from unforge.targets.native.engines.angr.space import AddressSpace

# What angr's table, which was made from the glibc manual, lacks or has wrong.
_MISSING = """
void __assert_fail(const char *, const char *, unsigned, const char *)
void __assert_rtn(const char *, const char *, int, const char *)
void __stack_chk_fail(void)
void __stack_chk_fail_local(void)
int *__errno_location(void)
int *__error(void)
int *_errno(void)
unsigned short **__ctype_b_loc(void)
int **__ctype_tolower_loc(void)
int **__ctype_toupper_loc(void)
int __libc_start_main(void *, int, char **, void *, void *, void *, void *)
int __cxa_atexit(void *, void *, void *)
void __cxa_finalize(void *)
void *__cxa_allocate_exception(size_t)
void __cxa_throw(void *, void *, void *)
void *__cxa_begin_catch(void *)
void __cxa_end_catch(void)
void __cxa_rethrow(void)
int __cxa_guard_acquire(void *)
void __cxa_guard_release(void *)
void _Unwind_Resume(void *)
void *__tls_get_addr(void *)
void *_Znwm(size_t)
void *_Znam(size_t)
void _ZdlPv(void *)
void _ZdaPv(void *)
void _ZdlPvm(void *, size_t)
void *__acrt_iob_func(unsigned)
int __printf_chk(int, const char *, ...)
int __fprintf_chk(void *, int, const char *, ...)
int __sprintf_chk(char *, int, size_t, const char *, ...)
int __snprintf_chk(char *, size_t, int, size_t, const char *, ...)
int __asprintf_chk(char **, int, const char *, ...)
void __syslog_chk(int, int, const char *, ...)
int __vfprintf_chk(void *, int, const char *, void *)
int __vsnprintf_chk(char *, size_t, int, size_t, const char *, void *)
void *__memcpy_chk(void *, const void *, size_t, size_t)
void *__memmove_chk(void *, const void *, size_t, size_t)
void *__memset_chk(void *, int, size_t, size_t)
char *__strcpy_chk(char *, const char *, size_t)
char *__strcat_chk(char *, const char *, size_t)
char *__strncpy_chk(char *, const char *, size_t, size_t)
int open(const char *, int, ...)
int openat(int, const char *, int, ...)
int fcntl(int, int, ...)
int ioctl(int, size_t, ...)
int usleep(unsigned)
void *dlopen(const char *, int)
void *dlsym(void *, const char *)
int dlclose(void *)
char *dlerror(void)
int pthread_create(void *, void *, void *, void *)
int pthread_join(size_t, void **)
size_t pthread_self(void)
int pthread_once(void *, void *)
int pthread_mutex_init(void *, void *)
int pthread_mutex_lock(void *)
int pthread_mutex_trylock(void *)
int pthread_mutex_unlock(void *)
int pthread_mutex_destroy(void *)
int pthread_cond_wait(void *, void *)
int pthread_cond_signal(void *)
int pthread_cond_broadcast(void *)
"""
_DECORATION = re.compile(r"^__isoc\d\d_|^_o_|^__mingw_|[@$].*$")
_WINDOWS = Path(angr_data.__file__).parent / "procedures" / "definitions"
_UMBRELLAS = ("kernel32", "advapi32", "ole32")  # they hold most of what the API sets export


@lru_cache(4096)
def library_prototype(space: AddressSpace, name: str) -> tuple[Any, Any] | None:
    """A known function's prototype and calling convention. Copy the prototype to change it."""
    windows = space.program.image.format == "pe"
    if windows and (found := _of_windows(space, name)):
        return found
    bare = _DECORATION.sub("", name)
    for spelling in (bare, bare.removesuffix("64"), *([bare.removeprefix("_")] * windows)):
        if prototype := _of_c_library(spelling):
            prototype = prototype.copy()
            prototype.args = tuple(_portable(kind, windows) for kind in prototype.args)
            prototype.returnty = _portable(prototype.returnty, windows)
            prototype = prototype.with_arch(space.arch)
            return prototype, convention(space, prototype)
    return None


def _of_c_library(name: str) -> Any:
    if declaration := _missing().get(name):
        return sim_type.parse_defns(declaration + ";")[name]
    return definitions.SIM_LIBRARIES["libc.so"][0].get_prototype(name)


@cache
def _missing() -> dict[str, str]:
    return {re.findall(r"\w+(?=\()", line)[0]: line for line in _MISSING.strip().splitlines()}


def _portable(kind: Any, windows: bool) -> Any:
    """The manual lists a struct's fields in any order, so their offsets would be wrong."""
    pointee = getattr(kind, "pts_to", None)
    if isinstance(pointee, sim_type.SimStruct) and pointee.fields:
        return sim_type.SimTypePointer(sim_type.SimTypeBottom(label="void"))
    if windows and type(kind) is sim_type.SimTypeLong:
        return sim_type.SimTypeInt(kind.signed)
    return kind


def _of_windows(space: AddressSpace, name: str) -> tuple[Any, Any] | None:
    address = space.import_address(name)
    if address is None:
        return None
    stem = (space.import_at(address).library or "").lower().rpartition(".")[0]
    is_set = stem.startswith("api-ms-win-") and not stem.startswith("api-ms-win-crt-")
    for candidate in (stem, *_UMBRELLAS) if is_set else (stem,):
        library = _windows_library(candidate)
        if library is not None and library.has_prototype(name):
            definitions.load_win32_type_collections()
            prototype = dereference_simtype_by_lib(library.get_prototype(name), library.name)
            prototype = prototype.with_arch(space.arch)
            keyword = None if prototype.variadic else "__stdcall"
            return prototype, convention(space, prototype, keyword)
    return None


@cache
def _windows_library(stem: str) -> Any:
    """angr would read the tables of all 350 libraries."""
    if re.fullmatch(r"[a-z0-9][\w.-]*", stem):
        for folder in ("win32", "wdk"):
            if (path := _WINDOWS / folder / f"{stem}.json").is_file():
                return definitions.SimLibrary.from_json(msgspec.json.decode(path.read_bytes()))
    return None
