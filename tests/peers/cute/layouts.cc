// Prints, as JSON, where CuTe says that each element of a tensor-core instruction lies.
#include <cstddef>
#include <cstdint>
#include <cstdio>

// Stands for shared memory. With the two lines after it, CuTe makes descriptors on the host.
alignas(1024) static char local[64 << 10];
#define CUTE_CVTA_GENERIC_TO_SHARED_ACTIVATED 1
static size_t __cvta_generic_to_shared(const void *at) { return static_cast<const char *>(at) - local; }

#include <cute/tensor.hpp>

using namespace cute;
using GMMA::Major;

enum { SLOT_BYTES = 24 << 10, LINE_BYTES = 128, STEPS = 4 };

template <class Entry> static void print_table(const char *key, int rows, int columns, Entry entry) {
    printf("\"%s\": [", key);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            printf("%s%d%s", column ? "," : row ? ",[" : "[", int(entry(row, column)), column + 1 < columns ? "" : "]");
    printf("]");
}

// For each thread and each of its values, an index into a column-major matrix.
template <class Fragments> static void print_fragments(const char *key, Fragments fragments) {
    print_table(key, size<0>(fragments), size<1>(fragments), fragments);
}

template <class Instruction> static void print_ldmatrix(const char *name) {
    printf("\"%s\": {", name);
    print_fragments("source_bits", typename Copy_Traits<Instruction>::SrcLayout{});
    printf(",");
    print_fragments("result_bits", typename Copy_Traits<Instruction>::DstLayout{});
    printf("},\n");
}

template <class Instruction> static void print_mma(const char *name) {
    printf("\"%s\": {", name);
    print_fragments("a", typename MMA_Traits<Instruction>::ALayout{});
    printf(",");
    print_fragments("b", typename MMA_Traits<Instruction>::BLayout{});
    printf(",");
    print_fragments("c", typename MMA_Traits<Instruction>::CLayout{});
    printf("},\n");
}

// A tile in CuTe's 128-byte swizzle, which starts at that line of a slot. For each step along its depth: the
// descriptor, and the address of each element by row and depth.
template <class Item, Major major, int rows> static void print_tile(const char *key, int first_line) {
    constexpr int depth = LINE_BYTES / sizeof(Item), step_depth = depth / STEPS;
    const auto layout =
        tile_to_shape(GMMA::Layout_SW128_Atom<Item, major>{}, Shape<Int<rows>, Int<depth>>{}, Step<_2, _1>{});
    Item *start = reinterpret_cast<Item *>(local + SLOT_BYTES + first_line * LINE_BYTES);
    const auto tile = make_tensor(make_smem_ptr(start), layout);
    printf("\"%s\": {\"slot\": %d, \"first_line\": %d, \"steps\": [", key, int(SLOT_BYTES), first_line);
    for (int step = 0; step < STEPS; step++) {
        const auto part = local_tile(tile, Shape<Int<rows>, Int<step_depth>>{}, make_coord(0, step));
        const unsigned long long descriptor = GMMA::make_gmma_desc<major>(part);
        printf("%s{\"descriptor\": %llu,", step ? "," : "", descriptor);
        print_table("addresses", rows, step_depth,
                    [&](int row, int k) { return __cvta_generic_to_shared(&part(row, k)); });
        printf("}");
    }
    printf("]},");
}

template <class Instruction, Major major, bool a_in_registers = false> static void print_wgmma(const char *form) {
    using Traits = MMA_Traits<Instruction>;
    constexpr int width = size<1>(typename Traits::Shape_MNK{});
    printf("\"wgmma %s %d\": {", form, width);
    if constexpr (a_in_registers) {
        print_fragments("a", typename Traits::ALayout{});
        printf(",");
    } else {
        print_tile<typename Traits::ValTypeA, major, 64>("a", 64);
    }
    print_tile<typename Traits::ValTypeB, major, width>("b", 128);
    print_fragments("c", typename Traits::CLayout{});
    printf("},\n");
}

int main() {
    printf("{");
    print_ldmatrix<SM75_U32x4_LDSM_N>("ldmatrix");
    print_ldmatrix<SM75_U16x8_LDSM_T>("ldmatrix transposed");
    print_mma<SM80_16x8x32_S32U8S8S32_TN>("mma codes");
    print_mma<SM80_16x8x16_F32BF16BF16F32_TN>("mma bf16");
    print_wgmma<SM90_64x64x32_S32U8S8_SS_TN, Major::K>("codes");
    print_wgmma<SM90_64x128x32_S32U8S8_SS_TN, Major::K>("codes");
    print_wgmma<SM90_64x64x16_F32BF16BF16_SS<Major::K, Major::K>, Major::K>("bf16");
    print_wgmma<SM90_64x128x16_F32BF16BF16_SS<Major::K, Major::K>, Major::K>("bf16");
    print_wgmma<SM90_64x64x16_F32BF16BF16_SS<Major::MN, Major::MN>, Major::MN>("bf16_transposed");
    print_wgmma<SM90_64x128x16_F32BF16BF16_SS<Major::MN, Major::MN>, Major::MN>("bf16_transposed");
    print_wgmma<SM90_64x64x16_F32BF16BF16_RS<Major::K, Major::MN>, Major::MN, true>("codes_transposed");
    print_wgmma<SM90_64x128x16_F32BF16BF16_RS<Major::K, Major::MN>, Major::MN, true>("codes_transposed");
    printf("\"local_bytes\": %zu}\n", sizeof local);
}
