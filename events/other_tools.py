"""What libpfm4, PAPI and LIKWID make of their names of events, asked of Debian's packages for any processor."""

import ctypes
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

# A selector, and the value of its second register.
Encoding = tuple[int, int]

# For each PMU of libpfm4's, the tables of the processors that it detects as that PMU.
PMUS = {
    "nhm": "nehalemep",
    "nhm_ex": "nehalemex",
    "wsm": "westmereep-sp",
    "wsm_dp": "westmereep-dp westmereex",
    "snb": "sandybridge",
    "snb_ep": "jaketown",
    "ivb": "ivybridge",
    "ivb_ep": "ivytown",
    "hsw": "haswell",
    "hsw_ep": "haswellx",
    "bdw": "broadwell",
    "bdw_ep": "broadwellx broadwellde",
    "skl": "skylake",
    "skx": "skylakex",
    "clx": "cascadelakex",
    "icl": "icelake tigerlake rocketlake",
    "icx": "icelakex",
    "spr": "sapphirerapids emeraldrapids",
    "slm": "silvermont",
    "knl": "knightslanding",
    "glm": "goldmont",
    "tmt": "snowridgex",
    "amd64_fam17h_zen1": "amdzen1",
    "amd64_fam17h_zen2": "amdzen2",
    "amd64_fam19h_zen3": "amdzen3",
    "amd64_fam19h_zen4": "amdzen4",
}
# libpfm4 encodes these only on an Intel processor. The codes are those of Intel's manual.
ARCHITECTURAL = {"LLC_REFERENCES": (0x4F2E, 0), "LLC_MISSES": (0x412E, 0)}
USER_RING = 8
UNIT_MASK = 1
EVENT_INDEX_BITS = 21
CONTROL_BITS = 0x530000
PAPI_PRESETS = Path("/usr/share/papi/7.0/papi_events.csv")
LIKWID = Path("/usr/lib/x86_64-linux-gnu/liblikwid.so.5.2")
# The lists in LIKWID 5.2.2 have no names, so they are told apart by their lengths.
LIKWID_LISTS = {
    498: "nehalemep",
    2623: "nehalemex",
    530: "westmereep-sp westmereep-dp",
    2722: "westmereex",
    782: "jaketown",
    1253: "ivytown",
    496: "haswell",
    1707: "haswellx",
    456: "broadwell",
    1314: "broadwellde",
    1694: "broadwellx",
    444: "skylake",
    2054: "skylakex",
    2082: "cascadelakex",
    257: "icelake rocketlake",
    3026: "icelakex",
    112: "silvermont",
    98: "goldmont",
    678: "knightslanding",
    218: "amdzen1",
    170: "amdzen2",
    303: "amdzen3",
}
# These two have the same length, and stand in this order.
LIKWID_TWINS = (416, ["ivybridge", "sandybridge"])
LIKWID_EVENT_BYTES = 512
# The bit of the selector that each of LIKWID's options sets: edge, threshold, invert and any thread.
LIKWID_OPTIONS = {15: 18, 16: 24, 17: 23, 19: 21}


class Info(ctypes.Structure):
    """What libpfm4's records of an event and of an attribute start with, and room for the rest."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("description", ctypes.c_char_p),
        ("equivalent", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("code", ctypes.c_uint64),
        ("kind", ctypes.c_int),
        ("rest", ctypes.c_int * 15),
    )


class Libpfm:
    """Encodes events for processors that are not present."""

    def __init__(self) -> None:
        os.environ["LIBPFM_ENCODE_INACTIVE"] = "1"
        self.library = ctypes.CDLL("libpfm.so.4")
        self.library.pfm_initialize()

    def encode(self, pmu: str, name: str) -> Encoding | None:
        """The encoding, if libpfm4 knows the name."""
        codes = (ctypes.c_uint64 * 8)()
        pointer = ctypes.cast(codes, ctypes.POINTER(ctypes.c_uint64))
        count = ctypes.c_int(len(codes))
        text = f"{pmu}::{name}".encode()
        status = self.library.pfm_get_event_encoding(
            text, USER_RING, None, None, ctypes.byref(pointer), ctypes.byref(count)
        )
        return None if status else (codes[0] & ~CONTROL_BITS, codes[1])

    def encode_for_papi(self, pmu: str, name: str) -> Encoding | None:
        """As `encode`. PAPI names no PMU, so on Intel the architectural one has what the core's lacks."""
        return self.encode(pmu, name) or (None if pmu.startswith("amd") else ARCHITECTURAL.get(name))

    def events(self, pmu: str) -> Iterator[tuple[str, int, dict[str, int]]]:
        """The name and the code of each event of a PMU, and the code of each of its unit masks."""
        names = ("RETIRED_INSTRUCTIONS", "UNHALTED_CORE_CYCLES")
        known = max(self.library.pfm_find_event(f"{pmu}::{name}".encode()) for name in names)
        index = known >> EVENT_INDEX_BITS << EVENT_INDEX_BITS
        while index >= 0:
            event, attribute, number, masks = Info(), Info(), 0, {}
            self.library.pfm_get_event_info(index, 0, ctypes.byref(event))
            while self.library.pfm_get_event_attr_info(index, number, 0, ctypes.byref(attribute)) == 0:
                if attribute.kind == UNIT_MASK:
                    masks[attribute.name.decode()] = attribute.code
                attribute, number = Info(), number + 1
            yield event.name.decode(), event.code, masks
            index = self.library.pfm_get_event_next(index)


def is_slip(name: str) -> bool:
    """Whether libpfm4 4.13 has a code for this name that counts something else, so that the vendor's is used.

    It leaves the event code out of these slots, which makes one of them cycles, and takes AMX for an offcore event.
    """
    return bool(re.search("TOPDOWN:(BACKEND_BOUND|BAD_SPEC|BR_MISPREDICT|MEMORY_BOUND)_SLOTS|EXE:AMX_BUSY", name))


def papi_presets() -> dict[str, dict[str, list[str]]]:
    """For each PMU of libpfm4's, the events of each preset. A preset that is derived has at least two."""
    presets: dict[str, dict[str, list[str]]] = {}
    pmus: list[str] = []
    is_heading = False
    for line in PAPI_PRESETS.read_text().splitlines():
        kind, *fields = (field.strip() for field in re.split(",(?:NOTE|LDESC|SDESC),", line)[0].split(","))
        if kind == "CPU":
            pmus, is_heading = [*pmus, fields[0]] if is_heading else [fields[0]], True
        elif kind == "PRESET":
            name, derivation, *events = fields
            is_heading, events = False, [event for event in events if event and "|" not in event]
            # One event with a factor is not what the preset counts either.
            if derivation == "NOT_DERIVED" or len(events) > 1:
                for pmu in set(pmus) & set(PMUS):
                    presets.setdefault(pmu, {})[name] = events[:1] if derivation == "NOT_DERIVED" else events
    return presets


def likwid_events() -> dict[str, dict[str, Encoding]]:
    """For each table, what LIKWID programs for each of its core events."""
    image = LIKWID.read_bytes()
    (start,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    sections = [struct.unpack_from("<4xI8xQQQ", image, start + 64 * index) for index in range(count)]
    _, _, offset, size = next(section for section in sections if section[0] == 4)
    relocations = struct.iter_unpack("<QQq", image[offset : offset + size])
    pointers = {place: target for place, kind, target in relocations if kind == 8}
    _, address, offset, _ = max((section for section in sections if section[0] == 1), key=lambda it: it[3])

    def text(place: int) -> str:
        return image[pointers[place] : image.index(0, pointers[place])].decode(errors="replace")

    # An event starts with two pointers: to its name, and to its counters.
    pairs = (at for at in sorted(pointers) if at + 8 in pointers and not {at - 8, at + 16} & pointers.keys())
    lists: list[list[int]] = []
    for at in (at for at in pairs if at > address and re.fullmatch(r"[A-Z0-9|_]+", text(at + 8))):
        follows = bool(lists) and lists[-1][-1] == at - LIKWID_EVENT_BYTES
        is_first = text(at) in ("TEMP_CORE", "ACTUAL_CPU_CLOCK", "SW_INCR", "INSTR_RETIRED_ANY")
        if not follows or (is_first and not text(at - LIKWID_EVENT_BYTES).startswith("PWR_")):
            lists.append([])
        lists[-1].append(at)
    twins = iter(LIKWID_TWINS[1])
    found: dict[str, dict[str, Encoding]] = {}
    for events in lists:
        for table in (next(twins) if len(events) == LIKWID_TWINS[0] else LIKWID_LISTS.get(len(events), "")).split():
            # Of two events with one name, LIKWID takes the first.
            coded = ((text(at), likwid_code(table, text(at + 8), image, at - address + offset)) for at in events[::-1])
            found[table] = {name: code for name, code in coded if code and name != "GENERIC_EVENT"}
    if missing := set(" ".join([*LIKWID_LISTS.values(), *LIKWID_TWINS[1]]).split()) - found.keys():
        raise LookupError(f"{LIKWID} has no list for {sorted(missing)}")
    return found


def likwid_code(table: str, counters: str, image: bytes, offset: int) -> Encoding | None:
    """The encoding of the event whose record is at `offset`, if it is a core's."""
    event, umask, flags, cmask, count = struct.unpack_from("<5Q", image, offset + 16)
    is_amd = table.startswith("amd")
    if counters.startswith("FIXC") and not is_amd:
        return (int(counters[4]) + 1) << 8, 0
    if not counters.startswith("PMC"):
        return None
    config = event & 0xFF | event >> 8 << 32 | umask << 8
    for kind, value in struct.iter_unpack("<I4xQ", image[offset + 64 : offset + 64 + 16 * count]):
        config |= (value & 0xFF) << LIKWID_OPTIONS[kind] if kind in LIKWID_OPTIONS else 0
    if event in (0xB7, 0xBB) and not is_amd:
        # Each core has its own way to fill the offcore register. This is the one from Haswell to Cascade Lake.
        is_known = table.startswith(("haswell", "broadwell", "skylake", "cascadelake"))
        return (config, 0 if 0xFF in (flags, cmask) else 1 << flags | 1 << cmask) if is_known else None
    return (config | (cmask << 24 | flags << 16 if flags and not is_amd else 0)) & ~CONTROL_BITS, 0
