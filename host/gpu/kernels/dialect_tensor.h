/* Tensor cores and the copies that feed them, for nvcc from compute capability 8.0 on. The PTX manual gives each
 * instruction's layout of registers. Float sums are held as their bits. */
#ifndef QN_GPU_KERNELS_DIALECT_TENSOR_H
#define QN_GPU_KERNELS_DIALECT_TENSOR_H

/* A kernel with one local array, which starts at a multiple of 1024. Its launch says how much of that it needs, which
 * may be more than the 48 KiB that can be declared. It leaves registers for that many groups on a multiprocessor. */
#define QN_ENTRY_LARGE_LOCAL(type, name, count) extern __shared__ __align__(1024) type name[];
#define QN_LARGE_KERNEL(name, groups) QN_KERNEL_WITH(name, QN_ENTRY_LARGE_LOCAL, groups)

QN_FUNCTION qn_u32 qn_local_address(const qn_quad *local) { return (qn_u32)__cvta_generic_to_shared(local); }

/* Copies land at some time before the thread that started them awaits the batch in which it committed them. */
QN_FUNCTION void qn_start_copy(qn_quad *local, const qn_quad *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(qn_local_address(local)),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
}

/* Unless it `copies`, it writes zeros, and `from` may point anywhere. */
QN_FUNCTION void qn_start_copy_or_zeros(qn_quad *local, const qn_quad *from, int copies) {
    asm volatile("{.reg .pred zeros; setp.eq.u32 zeros, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, zeros;}" ::"r"(
                     qn_local_address(local)),
                 "l"(__cvta_generic_to_global(from)), "r"(copies)
                 : "memory");
}

QN_FUNCTION void qn_commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }

/* Awaits all batches but the last `left`, which is 0 or 1. */
QN_FUNCTION void qn_await_copies(qn_index left) {
    if (left)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 0;" ::: "memory");
}

#define QN_HAS_BF16_PAIR
QN_FUNCTION qn_u32 qn_bf16_pair(float low, float high) {
    qn_u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* (word & kept) ^ flipped. The compiler makes two instructions of that where both are constants. */
QN_FUNCTION qn_u32 qn_keep_and_flip(qn_u32 word, qn_u32 kept, qn_u32 flipped) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(word) : "r"(kept), "r"(flipped));
    return word;
}

/* Before compute capability 9.0, only with a multiplication. */
QN_FUNCTION qn_u32 qn_add_bf16_pairs(qn_u32 a, qn_u32 b) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3F803F80U), "r"(b));
    return a;
}

/* Lanes 8m to 8m + 7 each give a row of matrix m. In word m, lane 4g + t gets halves 2t and 2t + 1 of row g, or if
 * `transposed` half g of rows 2t and 2t + 1. Here and in mma, all 32 lanes must take part. */
#define QN_LDMATRIX(modifier)                                                                                          \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];"                           \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                                      \
                 : "r"(qn_local_address(row))                                                                          \
                 : "memory")
QN_FUNCTION void qn_load_fragments(qn_u32 *words, const qn_quad *row, int transposed) {
    if (transposed)
        QN_LDMATRIX(".trans");
    else
        QN_LDMATRIX("");
}

/* sums[16, 8] += a[16, 32 bytes] times b[8, 32 bytes] transposed, with 4, 4 and 2 words in each lane. */
#define QN_MMA(shape, types)                                                                                           \
    asm volatile("mma.sync.aligned." shape ".row.col." types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"  \
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
/* a is uint8, and b is int8. */
QN_FUNCTION void qn_mma(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b) { QN_MMA("m16n8k32", "s32.u8.s8.s32"); }
QN_FUNCTION void qn_mma_bf16(qn_u32 *sums, const qn_u32 *a, const qn_u32 *b) {
    QN_MMA("m16n8k16", "f32.bf16.bf16.f32");
}

/* Hides where these values came from, and keeps their uses from moving before this point. */
QN_FUNCTION void qn_pin_registers(qn_u32 *words, qn_index count) {
    QN_UNROLL for (qn_index n = 0; n < count; n++) asm volatile("" : "+r"(words[n])::"memory");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define QN_HAS_WGMMA

/* Each thread that wrote operands does this before the barrier after which wgmma reads them. */
QN_FUNCTION void qn_publish_operands(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/* All threads begin, start products, commit and await. In between, nothing else may touch the sums or operands. */
QN_FUNCTION void qn_begin_products(qn_u32 *sums, qn_index count) {
    qn_pin_registers(sums, count);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

QN_FUNCTION void qn_commit_products(void) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

QN_FUNCTION void qn_await_products(qn_u32 *sums, qn_index count) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    qn_pin_registers(sums, count);
}

/* clang-format off */
#define QN_8_SUMS(n) "+r"(sums[n]), "+r"(sums[(n) + 1]), "+r"(sums[(n) + 2]), "+r"(sums[(n) + 3]),                     \
    "+r"(sums[(n) + 4]), "+r"(sums[(n) + 5]), "+r"(sums[(n) + 6]), "+r"(sums[(n) + 7])
#define QN_32_SUMS(n) QN_8_SUMS(n), QN_8_SUMS((n) + 8), QN_8_SUMS((n) + 16), QN_8_SUMS((n) + 24)
#define QN_FIRST_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                                           \
    "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define QN_SECOND_32 "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"                                \
    "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
/* The operands follow the sums, so their numbers depend on the width. */
#define QN_WGMMA(depth_and_types, after_32, after_64, immediates, ...)                                                 \
    if (width == 64)                                                                                                   \
        asm volatile("wgmma.mma_async.sync.aligned.m64n64" depth_and_types " {" QN_FIRST_32 "}, " after_32 ", "        \
                     immediates ";" : QN_32_SUMS(0) : __VA_ARGS__);                                                    \
    else                                                                                                               \
        asm volatile("wgmma.mma_async.sync.aligned.m64n128" depth_and_types " {" QN_FIRST_32 "," QN_SECOND_32 "}, "    \
                     after_64 ", " immediates ";" : QN_32_SUMS(0), QN_32_SUMS(32) : __VA_ARGS__)
#define QN_WGMMA_OF_DESCRIPTORS(depth_and_types, immediates)                                                           \
    QN_WGMMA(depth_and_types, "%32, %33", "%64, %65", immediates, "l"(a), "l"(b))
/* clang-format on */

/* sums[64, width] += a[64, 32 bytes] times b[width, 32 bytes] transposed, for a width of 64 or 128. The operands are
 * matrix descriptors. Warp w holds rows 16w to 16w + 15, as width / 8 results of mma. */
QN_FUNCTION void qn_start_product(qn_u32 *sums, qn_u64 a, qn_u64 b, qn_index width, int form) {
    if (form == QN_OF_CODES) {
        QN_WGMMA_OF_DESCRIPTORS("k32.s32.u8.s8", "1");
    } else if (form == QN_OF_BF16) {
        QN_WGMMA_OF_DESCRIPTORS("k16.f32.bf16.bf16", "1, 1, 1, 0, 0");
    } else {
        QN_WGMMA_OF_DESCRIPTORS("k16.f32.bf16.bf16", "1, 1, 1, 1, 1");
    }
}

/* The same with a in registers, as qn_mma_bf16 takes it, and b transposed. */
QN_FUNCTION void qn_start_product_of_fragments(qn_u32 *sums, const qn_u32 *a, qn_u64 b, qn_index width) {
    QN_WGMMA("k16.f32.bf16.bf16", "{%32,%33,%34,%35}, %36", "{%64,%65,%66,%67}, %68", "1, 1, 1, 1", "r"(a[0]),
             "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}
#endif

#endif
