"""The CUDA stand-in and the kernels share one reading of the PTX manual. These tests hold both to CuTe's.

Registers and local memory are filled at random. CuTe says which matrices that makes, and where their product belongs.
"""

import ctypes

import numpy as np
import pytest

THREADS, WARP = 128, 32
FORMS = ["codes", "bf16", "bf16_transposed", "codes_transposed"]
REGISTERS = np.dtype([("a", np.uint8, 16), ("b", np.uint8, 8), ("result", np.uint32, 64)])
LEADING_OFFSET = 0x3FFF << 16
STRIDE_OFFSET_ONE = 1 << 32


class Instruction(ctypes.Structure):
    _fields_ = (
        ("local", ctypes.c_void_p),
        ("threads", ctypes.c_void_p),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
        ("form", ctypes.c_int),
        ("width", ctypes.c_int),
    )


def number_of(form, ours):
    return ctypes.c_int.in_dll(ours, f"form_{form}").value


def random_bytes(form, seed, *shape):
    """Any codes, or as bf16 small whole numbers, whose sums are exact in any order."""
    random = np.random.default_rng(seed)
    if form == "codes":
        return random.integers(0, 256, shape, np.uint8)
    whole = random.integers(-99, 100, (*shape[:-1], shape[-1] // 2)).astype(np.float32)
    return (whole.view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)


def values_of(raw, form, code_type):
    raw = np.ascontiguousarray(raw)
    if form == "codes":
        return raw.view(code_type).astype(np.float64)
    return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def execute(ours, name, form, local, descriptors=(0, 0), width=0):
    """Returns the registers of each thread afterwards."""
    threads = np.zeros(THREADS, REGISTERS)
    threads["a"], threads["b"] = random_bytes(form, 1, THREADS, 16), random_bytes(form, 2, THREADS, 8)
    instruction = Instruction(local.ctypes.data, threads.ctypes.data, *descriptors, number_of(form, ours), width)
    assert ours.run(getattr(ours, name), ctypes.byref(instruction))
    return threads


def assemble(fragments, layout, rows):
    """The matrix of which each thread holds these values."""
    layout = np.array(layout)
    assert sorted(layout.flat) == list(range(layout.size))
    matrix = np.empty(layout.size)
    matrix[layout] = fragments[:, : layout.shape[1]]
    return matrix.reshape((rows, -1), order="F")


def sums_of(threads, form):
    return np.ascontiguousarray(threads["result"]).view(np.int32 if form == "codes" else np.float32)


def ldmatrix_agrees(ours, layouts, form):
    rows = random_bytes("codes", 0, WARP * 4, 16)
    results = np.ascontiguousarray(execute(ours, "ldmatrix", form, rows)["result"][:, :4]).view(np.uint8)
    given, got = (np.unpackbits(raw, axis=1, bitorder="little").reshape(4, WARP, -1) for raw in (rows, results))
    return all(
        np.array_equal(assemble(got[w], layouts["result_bits"], 1), assemble(given[w], layouts["source_bits"], 1))
        for w in range(4)
    )


@pytest.mark.parametrize(("name", "form"), [("ldmatrix", "bf16"), ("ldmatrix transposed", "bf16_transposed")])
def test_ldmatrix(name, form, cute, ours):
    assert ldmatrix_agrees(ours, cute[name], form)


@pytest.mark.parametrize("form", ["codes", "bf16"])
def test_mma(form, cute, ours):
    layouts = cute[f"mma {form}"]
    for warp in execute(ours, "mma", form, np.zeros(1)).reshape(-1, WARP):
        a = assemble(values_of(warp["a"], form, np.uint8), layouts["a"], 16)
        b = assemble(values_of(warp["b"], form, np.int8), layouts["b"], 8)
        np.testing.assert_array_equal(assemble(sums_of(warp, form), layouts["c"], 16), a @ b.T)


def wgmma_agrees(ours, cute, form, width, step, error_in_b=0):
    layouts, local = cute[f"wgmma {form} {width}"], random_bytes(form, 0, cute["local_bytes"])
    a_in_registers = form == "codes_transposed"
    a_step, b_step = None if a_in_registers else layouts["a"]["steps"][step], layouts["b"]["steps"][step]

    def operand(of_step, code_type):
        return values_of(local, form, code_type)[np.array(of_step["addresses"]) // (1 if form == "codes" else 2)]

    descriptors = (0 if a_in_registers else a_step["descriptor"], b_step["descriptor"] + error_in_b)
    threads = execute(ours, "wgmma", form, local, descriptors, width)
    a = assemble(values_of(threads["a"], form, None), layouts["a"], 64) if a_in_registers else operand(a_step, np.uint8)
    return np.array_equal(assemble(sums_of(threads, form), layouts["c"], 64), a @ operand(b_step, np.int8).T)


@pytest.mark.parametrize("width", [64, 128])
@pytest.mark.parametrize("form", FORMS)
def test_wgmma_on_cutes_descriptors(form, width, cute, ours):
    assert [wgmma_agrees(ours, cute, form, width, step) for step in range(4)] == [True] * 4


def tiles_of(cute, form, width):
    layouts = cute[f"wgmma {form} {width}"]
    return [layouts["b"]] if form == "codes_transposed" else [layouts["a"], layouts["b"]]


@pytest.mark.parametrize("width", [64, 128])
@pytest.mark.parametrize("form", FORMS)
def test_the_kernels_make_cutes_descriptors(form, width, cute, ours):
    local = ctypes.create_string_buffer(cute["local_bytes"])
    for tile in tiles_of(cute, form, width):
        for step, theirs in enumerate(tile["steps"]):
            made = ours.kernels_descriptor(local, tile["slot"], number_of(form, ours), tile["first_line"], step)
            # That offset leads to the next block of 64 rows. Where there is none, CuTe leaves it 0.
            if "transposed" in form and len(theirs["addresses"]) == 64:
                made &= ~LEADING_OFFSET
            assert hex(made) == hex(theirs["descriptor"])


@pytest.mark.parametrize("form", FORMS)
def test_the_kernels_put_each_element_where_cute_does(form, cute, ours):
    item = 1 if form == "codes" else 2
    for tile in tiles_of(cute, form, 128):
        theirs = np.hstack([step["addresses"] for step in tile["steps"]])
        row, depth = np.indices(theirs.shape)
        line, byte = (row // 64 * 64 + depth, row % 64 * item) if "transposed" in form else (row, depth * item)
        address_of = np.vectorize(lambda line, byte: ours.kernels_address(int(line), int(byte)))
        np.testing.assert_array_equal(tile["slot"] + address_of(tile["first_line"] + line, byte), theirs)


def test_a_wrong_layout_is_noticed(cute, ours):
    assert not ldmatrix_agrees(ours, cute["ldmatrix"], "bf16_transposed")
    for form in FORMS:
        assert not wgmma_agrees(ours, cute, form, 128, 0, error_in_b=STRIDE_OFFSET_ONE)
